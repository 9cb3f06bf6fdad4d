#include <math.h>

#include "internal.h"

#define TAG(name) WARPBOX_GPU_COMPUTE_ARG_##name
#define KIND(name) WARPBOX_GPU_COMPUTE_PARAMETER_KIND_##name

typedef COMPUTE(arg_t) raw_arg;
typedef COMPUTE(parameter_t) parameter;

wb_arg wb_signed_(long long value) { return (wb_arg){WB_ARG_SIGNED, {.integer = value}}; }
wb_arg wb_unsigned_(unsigned long long value) { return (wb_arg){WB_ARG_UNSIGNED, {.natural = value}}; }
wb_arg wb_real_(double value) { return (wb_arg){WB_ARG_REAL, {.real = value}}; }
wb_arg wb_address_(const void *value) { return (wb_arg){WB_ARG_ADDRESS, {.address = value}}; }
wb_arg wb_at(wb_buffer buffer, uint64_t index) {
    return (wb_arg){WB_ARG_BUFFER, {.pointer = {0, buffer, index}}};
}

wb_arg wb_bytes(const void *bytes, size_t size, const wb_pointer_field *pointers, size_t pointer_count) {
    return (wb_arg){WB_ARG_STRUCT, {.structure = {bytes, size, pointers, pointer_count}}};
}

static wb_status misfit(size_t index, const char *why) {
    return wb_fail(WB_INVALID_ARGUMENT, "argument %zu of the launch %s", index, why);
}

static wb_status pass_real(raw_arg *out, double value, parameter wanted, size_t index) {
    if (wanted.size != sizeof(float)) {
        *out = (raw_arg){TAG(REAL64), {.real64 = value}};
        return WB_OK;
    }
    *out = (raw_arg){TAG(REAL32), {.real32 = (float)value}};
    return isinf(out->val.real32) && !isinf(value) ? misfit(index, "is too large for a float") : WB_OK;
}

// PTX does not say whether an integer has a sign, so it may fit either way.
static wb_status pass_integer(raw_arg *out, wb_arg arg, parameter wanted, size_t index) {
    bool is_negative = arg.kind == WB_ARG_SIGNED && arg.as.integer < 0;
    uint64_t bits = arg.as.natural;
    if (wanted.kind == KIND(FLOATING)) {
        return pass_real(out, is_negative ? (double)arg.as.integer : (double)bits, wanted, index);
    }
    if (wanted.kind == KIND(POINTER) && bits != 0)
        return misfit(index, "is a number, where a buffer is needed");
    switch (wanted.size) {
    case 1: *out = (raw_arg){TAG(UINT8), {.uint8 = (uint8_t)bits}}; break;
    case 2: *out = (raw_arg){TAG(UINT16), {.uint16 = (uint16_t)bits}}; break;
    case 4: *out = (raw_arg){TAG(UINT32), {.uint32 = (uint32_t)bits}}; break;
    default: *out = (raw_arg){TAG(UINT64), {.uint64 = bits}}; return WB_OK;
    }
    uint32_t width = 8 * wanted.size;
    bool fits = is_negative ? ~bits >> (width - 1) == 0 : bits >> width == 0;
    return fits ? WB_OK : misfit(index, "is too large for its parameter");
}

static wb_status pass_pointer(COMPUTE(pointer_t) * out, wb_pointer_field pointer) {
    out->offset = wb_bytes_of_(pointer.index, pointer.buffer.type);
    return wb_borrow_(pointer.buffer, &out->target);
}

static wb_status pass_structure(raw_arg *out, wb_arg arg) {
    size_t count = arg.as.structure.pointer_count;
    COMPUTE(pointer_field_t) *fields = wb_allocate_(count, sizeof *fields);
    bindings_list_u8_t bytes = {(uint8_t *)arg.as.structure.bytes, arg.as.structure.size};
    *out = (raw_arg){TAG(PACKED), {.packed = {bytes, {fields, count}}}};
    for (size_t i = 0; i < count; i++) {
        fields[i].position = arg.as.structure.pointers[i].position;
        WB_TRY(pass_pointer(&fields[i].value, arg.as.structure.pointers[i]));
    }
    return WB_OK;
}

// The host refuses, in its own words, whatever still does not suit the parameter.
static wb_status pass(raw_arg *out, wb_arg arg, parameter wanted, size_t index) {
    switch (arg.kind) {
    case WB_ARG_SIGNED:
    case WB_ARG_UNSIGNED: return pass_integer(out, arg, wanted, index);
    case WB_ARG_REAL: return pass_real(out, arg.as.real, wanted, index);
    case WB_ARG_BUFFER: out->tag = TAG(POINTER); return pass_pointer(&out->val.pointer, arg.as.pointer);
    case WB_ARG_STRUCT: return pass_structure(out, arg);
    case WB_ARG_ADDRESS: break;
    }
    out->tag = TAG(NULL_POINTER);
    return arg.as.address ? misfit(index, "points into the program's memory; pass a buffer") : WB_OK;
}

static void free_args(COMPUTE(list_arg_t) * args) {
    for (size_t i = 0; i < args->len; i++) {
        if (args->ptr[i].tag == TAG(PACKED)) free(args->ptr[i].val.packed.pointers.ptr);
    }
    free(args->ptr);
}

static COMPUTE(dim3_t) dimensions(const uint32_t sizes[3]) {
    return (COMPUTE(dim3_t)){sizes[0], sizes[1], sizes[2]};
}

static wb_status finish_timing(COMPUTE(own_timing_t) timing, uint64_t *elapsed_ns) {
    COMPUTE(error_t) error;
    bool is_timed = COMPUTE(method_timing_elapsed_ns)(COMPUTE(borrow_timing)(timing), elapsed_ns, &error);
    COMPUTE(timing_drop_own)(timing);
    return is_timed ? WB_OK : wb_record_(&error);
}

wb_status wb_launch_args(wb_kernel kernel, wb_shape shape, const wb_arg *args, size_t count,
                         uint64_t *elapsed_ns) {
    WB_TRY(wb_check_handle_(kernel.handle, "kernel"));
    __attribute__((cleanup(free_args))) COMPUTE(list_arg_t)
        raw = {wb_allocate_(count, sizeof(raw_arg)), count};
    const parameter *parameters = kernel.parameters_;
    for (size_t i = 0; i < count; i++) {
        parameter wanted = count == kernel.parameter_count ? parameters[i] : (parameter){KIND(BYTES), 8};
        WB_TRY(pass(&raw.ptr[i], args[i], wanted, i));
    }
    COMPUTE(borrow_kernel_t) self = {kernel.handle.id};
    COMPUTE(launch_shape_t) whole = {dimensions(shape.grid), dimensions(shape.block), shape.shared_bytes};
    if (!elapsed_ns) {
        HOST_TRY(COMPUTE(method_kernel_launch), self, &whole, &raw);
        return WB_OK;
    }
    COMPUTE(own_timing_t) timing;
    HOST_TRY(COMPUTE(method_kernel_launch_timed), self, &whole, &raw, &timing);
    return finish_timing(timing, elapsed_ns);
}
