// Plans: work that is recorded once, and then queued with one call.
//
// Between `wb_plan_start` and `wb_plan_finish`, launches, products, writes, fills and copies are recorded,
// and not queued. A buffer from `wb_zeroed` is then a temporary, which each run makes anew. Any other buffer
// is captured: each run uses it as it is then.
#pragma once

#include "kernel.h"

typedef struct wb_plan {
    wb_handle handle;
} wb_plan;

WB_API wb_status wb_plan_start(void);

// These two declare the plan's arguments, in order. A run's buffer may have another length.
#define wb_buffer_input(out, type, length) wb_buffer_input_as(out, WB_TYPE(type), length)
WB_API wb_status wb_buffer_input_as(wb_buffer *out, wb_type type, uint64_t length);
WB_API wb_status wb_number_input(wb_number *out);

// Ends the recording, even if it fails.
WB_API wb_status wb_plan_finish(wb_plan *out);
// Ends the recording, if there is one, and makes no plan.
WB_API void wb_plan_abandon(void);

// Queues the work, with a buffer or a number for each input. If any of it would be refused, none is queued.
// `wb_plan_run(plan, arguments...)` takes them as `wb_launch` does.
WB_API wb_status wb_plan_run_args(wb_plan plan, const wb_arg *args, size_t count);

#ifdef __cplusplus
template <class... T> wb_status wb_plan_run(wb_plan plan, T... args) {
    const wb_arg list[] = {WB_ARG(args)..., wb_arg{}};
    return wb_plan_run_args(plan, list, sizeof...(args));
}
#else
#define wb_plan_run(plan, ...) wb_plan_run_args(plan, WB_LIST_(__VA_ARGS__))
#endif
