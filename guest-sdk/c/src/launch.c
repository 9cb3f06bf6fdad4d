// Launches: each `wb_arg` becomes the WIT's `typed-arg`.

#include "internal.h"

#define TAG(name) WARPBOX_GPU_COMPUTE_TYPED_ARG_##name

typedef COMPUTE(typed_arg_t) raw_arg;

// The numbers by which the WIT's `typed-arg` names element types. An unsigned integer follows its signed one.
enum { BYTES = 0, INT16 = 4, INT32 = 6, INT64 = 8, FLOAT16 = 10, BFLOAT16 = 11, FLOAT32 = 12, FLOAT64 = 13 };

uint32_t wb_element_code_(wb_type type) {
    if (type.kind == WB_OPAQUE) return BYTES;
    if (type.kind == WB_BFLOATING) return BFLOAT16;
    bool is_float = type.kind == WB_FLOATING;
    uint32_t is_unsigned = type.kind == WB_UNSIGNED;
    switch (type.size) {
    case 2: return is_float ? FLOAT16 : INT16 + is_unsigned;
    case 4: return is_float ? FLOAT32 : INT32 + is_unsigned;
    case 8: return is_float ? FLOAT64 : INT64 + is_unsigned;
    default: return BYTES; // Bytes are `char` as often as `uint8_t`.
    }
}

static wb_arg scalar(wb_type type, uint64_t bits) {
    return (wb_arg){WB_ARG_SCALAR, {.scalar = {type, bits}}};
}

wb_arg wb_uint16_(unsigned short value) { return scalar(WB_TYPE(uint16_t), value); }
wb_arg wb_uint32_(unsigned value) { return scalar(WB_TYPE(uint32_t), value); }
wb_arg wb_half_(wb_f16 value) { return scalar(WB_TYPE(wb_f16), value.bits); }
wb_arg wb_bfloat_(wb_bf16 value) { return scalar(WB_TYPE(wb_bf16), value.bits); }
wb_arg wb_float_(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return scalar(WB_TYPE(float), bits);
}

wb_arg wb_signed_(long long value) { return (wb_arg){WB_ARG_SIGNED, {.integer = value}}; }
wb_arg wb_unsigned_(unsigned long long value) { return (wb_arg){WB_ARG_UNSIGNED, {.natural = value}}; }
wb_arg wb_real_(double value) { return (wb_arg){WB_ARG_REAL, {.real = value}}; }
wb_arg wb_address_(const void *value) { return (wb_arg){WB_ARG_ADDRESS, {.address = value}}; }
wb_arg wb_input_(wb_number number) { return (wb_arg){WB_ARG_INPUT, {.input = number}}; }
wb_arg wb_at(wb_buffer buffer, uint64_t index) {
    return (wb_arg){WB_ARG_BUFFER, {.pointer = {0, buffer, index}}};
}

wb_arg wb_bytes(const void *bytes, size_t size, const wb_pointer_field *pointers, size_t pointer_count) {
    return (wb_arg){WB_ARG_STRUCT, {.structure = {bytes, size, pointers, pointer_count}}};
}

static wb_status pass_pointer(COMPUTE(typed_pointer_t) * out, wb_pointer_field pointer) {
    out->element = wb_element_code_(pointer.buffer.type);
    out->offset = wb_bytes_of_(pointer.index, pointer.buffer.type);
    return wb_borrow_(pointer.buffer, &out->target);
}

static wb_status pass_structure(raw_arg *out, wb_arg arg) {
    size_t count = arg.as.structure.pointer_count;
    COMPUTE(typed_field_t) *fields = wb_allocate_(count, sizeof *fields);
    bindings_list_u8_t bytes = {(uint8_t *)arg.as.structure.bytes, arg.as.structure.size};
    *out = (raw_arg){TAG(PACKED), {.packed = {bytes, {fields, count}}}};
    for (size_t i = 0; i < count; i++) {
        fields[i].position = arg.as.structure.pointers[i].position;
        WB_TRY(pass_pointer(&fields[i].value, arg.as.structure.pointers[i]));
    }
    return WB_OK;
}

// Says what an argument is. The host converts it to its parameter's type, or refuses it.
static wb_status pass(raw_arg *out, wb_arg arg, size_t index) {
    switch (arg.kind) {
    case WB_ARG_SIGNED: *out = (raw_arg){TAG(INTEGER), {.integer = arg.as.integer}}; return WB_OK;
    case WB_ARG_UNSIGNED: *out = (raw_arg){TAG(NATURAL), {.natural = arg.as.natural}}; return WB_OK;
    case WB_ARG_REAL: *out = (raw_arg){TAG(REAL), {.real = arg.as.real}}; return WB_OK;
    case WB_ARG_SCALAR:
        *out = (raw_arg){TAG(SCALAR), {.scalar = {wb_element_code_(arg.as.scalar.type), arg.as.scalar.bits}}};
        return WB_OK;
    case WB_ARG_BUFFER: out->tag = TAG(POINTER); return pass_pointer(&out->val.pointer, arg.as.pointer);
    case WB_ARG_STRUCT: return pass_structure(out, arg);
    case WB_ARG_INPUT:
        *out = (raw_arg){TAG(DESCRIPTOR), {.descriptor = {arg.as.input.handle.id}}};
        return wb_check_handle_(arg.as.input.handle, "number");
    case WB_ARG_ADDRESS: break;
    }
    out->tag = TAG(NULL_POINTER);
    if (!arg.as.address) return WB_OK;
    return wb_fail(WB_INVALID_ARGUMENT, "argument %zu points into the program's memory; pass a buffer",
                   index);
}

wb_status wb_pass_args_(COMPUTE(list_typed_arg_t) * out, const wb_arg *args, size_t count) {
    *out = (COMPUTE(list_typed_arg_t)){wb_allocate_(count, sizeof(raw_arg)), count};
    for (size_t i = 0; i < count; i++) WB_TRY(pass(&out->ptr[i], args[i], i));
    return WB_OK;
}

void wb_free_args_(COMPUTE(list_typed_arg_t) * args) {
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
    if (!is_timed) return wb_record_(&error);
    return WB_OK;
}

wb_status wb_launch_args(wb_kernel kernel, wb_shape shape, const wb_arg *args, size_t count,
                         uint64_t *elapsed_ns) {
    WB_TRY(wb_check_handle_(kernel.handle, "kernel"));
    RAW_ARGS(raw);
    WB_TRY(wb_pass_args_(&raw, args, count));
    COMPUTE(borrow_kernel_t) self = {kernel.handle.id};
    COMPUTE(launch_shape_t) whole = {dimensions(shape.grid), dimensions(shape.block), shape.shared_bytes};
    if (!elapsed_ns) {
        HOST_TRY(COMPUTE(method_kernel_launch_typed), self, &whole, &raw);
        return WB_OK;
    }
    COMPUTE(own_timing_t) timing;
    HOST_TRY(COMPUTE(method_kernel_launch_typed_timed), self, &whole, &raw, &timing);
    return finish_timing(timing, elapsed_ns);
}
