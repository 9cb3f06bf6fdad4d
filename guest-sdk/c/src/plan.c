// Recording, running and keeping plans.

#include "internal.h"

// The bindings' names for the interface `plans`.
#define PLANS(name) warpbox_gpu_plans_##name

static void drop_plan(wb_handle *handle) { PLANS(plan_drop_own)((PLANS(own_plan_t)){handle->id}); }

static void drop_number(wb_handle *handle) {
    COMPUTE(descriptor_drop_own)((COMPUTE(own_descriptor_t)){handle->id});
}

// Takes the host's handle.
static wb_status adopt(wb_plan *out, PLANS(own_plan_t) raw) {
    *out = (wb_plan){{raw.__handle, drop_plan}};
    return WB_OK;
}

wb_status wb_plan_start(void) {
    COMPUTE(error_t) error;
    return PLANS(start)(&error) ? WB_OK : wb_record_(&error);
}

wb_status wb_buffer_input_as(wb_buffer *out, wb_type type, uint64_t length) {
    COMPUTE(own_buffer_t) raw;
    HOST_TRY(PLANS(buffer_input), wb_bytes_of_(length, type), wb_element_code_(type), &raw);
    return wb_adopt_(out, raw, type);
}

wb_status wb_number_input(wb_number *out) {
    COMPUTE(own_descriptor_t) raw;
    HOST_TRY(PLANS(number_input), &raw);
    *out = (wb_number){{raw.__handle, drop_number}};
    return WB_OK;
}

wb_status wb_plan_finish(wb_plan *out) {
    PLANS(own_plan_t) raw;
    HOST_TRY(PLANS(finish), &raw);
    return adopt(out, raw);
}

void wb_plan_abandon(void) { PLANS(abandon)(); }

wb_status wb_plan_run_args(wb_plan plan, const wb_arg *args, size_t count) {
    WB_TRY(wb_check_handle_(plan.handle, "plan"));
    RAW_ARGS(raw);
    WB_TRY(wb_pass_args_(&raw, args, count));
    PLANS(list_typed_arg_t) list = {raw.ptr, raw.len};
    HOST_TRY(PLANS(method_plan_run), (PLANS(borrow_plan_t)){plan.handle.id}, &list);
    return WB_OK;
}

wb_status wb_store_put_plan(const char *key, wb_plan plan) {
    bindings_string_t text;
    WB_TRY(wb_string_(&text, key));
    WB_TRY(wb_check_handle_(plan.handle, "plan"));
    HOST_TRY(PLANS(put), &text, (PLANS(borrow_plan_t)){plan.handle.id});
    return WB_OK;
}

wb_status wb_store_get_plan(wb_plan *out, const char *key) {
    bindings_string_t text;
    PLANS(option_own_plan_t) found;
    WB_TRY(wb_string_(&text, key));
    HOST_TRY(PLANS(get), &text, &found);
    if (!found.is_some) return wb_fail(WB_NOT_FOUND, "no plan is kept as `%s`", key);
    return adopt(out, found.val);
}
