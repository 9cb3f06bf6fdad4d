// Buffers. They count in elements, and the host in bytes.

#include "internal.h"

// The host holds a copy of each piece until it is on the device.
#define PIECE_BYTES ((size_t)32 << 20)

static void drop_buffer(wb_handle *handle) { COMPUTE(buffer_drop_own)((COMPUTE(own_buffer_t)){handle->id}); }

static wb_status made(wb_buffer *out, COMPUTE(own_buffer_t) raw, wb_type type, uint64_t length) {
    *out = (wb_buffer){{raw.__handle, drop_buffer}, type, length};
    return WB_OK;
}

wb_status wb_adopt_(wb_buffer *out, COMPUTE(own_buffer_t) raw, wb_type type) {
    uint64_t size = COMPUTE(method_buffer_size)(COMPUTE(borrow_buffer)(raw));
    if (type.size && size % type.size == 0) return made(out, raw, type, size / type.size);
    COMPUTE(buffer_drop_own)(raw);
    return wb_fail(WB_INVALID_ARGUMENT, "%llu bytes are not a whole number of %u-byte elements", size,
                   type.size);
}

wb_status wb_borrow_(wb_buffer buffer, COMPUTE(borrow_buffer_t) * out) {
    out->__handle = buffer.handle.id;
    return wb_check_handle_(buffer.handle, "buffer");
}

uint64_t wb_bytes_of_(uint64_t count, wb_type type) {
    uint64_t size = 0;
    return __builtin_mul_overflow(count, type.size, &size) ? UINT64_MAX : size;
}

wb_status wb_check_type_(wb_buffer buffer, wb_type type) {
    static const char *const KINDS[] = {"signed integers", "unsigned integers", "floats", "bfloats",
                                        "structures"};
    WB_TRY(wb_check_handle_(buffer.handle, "buffer"));
    if (buffer.type.kind == type.kind && buffer.type.size == type.size) return WB_OK;
    return wb_fail(WB_INVALID_ARGUMENT,
                   "the buffer holds %s of %u bytes, not %s of %u; wb_cast changes its type",
                   KINDS[buffer.type.kind], buffer.type.size, KINDS[type.kind], type.size);
}

// Checked here, so that a transfer in pieces never fails halfway for it.
static wb_status check_range(wb_buffer buffer, uint64_t start, uint64_t length) {
    if (start <= buffer.length && length <= buffer.length - start) return WB_OK;
    return wb_fail(WB_INVALID_ARGUMENT, "%llu elements from element %llu do not fit in a buffer of %llu",
                   length, start, buffer.length);
}

static wb_status check_transfer(wb_buffer buffer, uint64_t start, wb_type type, const void *values,
                                uint64_t length) {
    WB_TRY(wb_check_type_(buffer, type));
    WB_TRY(check_range(buffer, start, length));
    uint64_t memory = (uint64_t)__builtin_wasm_memory_size(0) << 16;
    if (length == 0 || (values && wb_bytes_of_(length, type) <= memory - (uintptr_t)values)) return WB_OK;
    (void)wb_fail(WB_INVALID_ARGUMENT, "the array is NULL, or has fewer than %llu elements", length);
    return WB_INVALID_ARGUMENT;
}

static size_t next_piece(size_t left) { return left < PIECE_BYTES ? left : PIECE_BYTES; }

wb_status wb_zeroed_as(wb_buffer *out, wb_type type, uint64_t length) {
    COMPUTE(own_buffer_t) raw;
    HOST_TRY(COMPUTE(static_buffer_zeroed), wb_bytes_of_(length, type), &raw);
    return made(out, raw, type, length);
}

wb_status wb_from_array_as(wb_buffer *out, wb_type type, const void *values, uint64_t length) {
    if (values && wb_bytes_of_(length, type) <= PIECE_BYTES) {
        bindings_list_u8_t bytes = {(uint8_t *)values, (size_t)length * type.size};
        COMPUTE(own_buffer_t) raw;
        HOST_TRY(COMPUTE(static_buffer_from_bytes), &bytes, &raw);
        return made(out, raw, type, length);
    }
    WB_AUTO(wb_buffer, buffer);
    WB_TRY(wb_zeroed_as(&buffer, type, length));
    WB_TRY(wb_write_as(buffer, 0, type, values, length));
    *out = buffer;
    buffer.handle = (wb_handle){0};
    return WB_OK;
}

wb_status wb_slice(wb_buffer *out, wb_buffer buffer, uint64_t start, uint64_t length) {
    COMPUTE(borrow_buffer_t) self;
    COMPUTE(own_buffer_t) raw;
    WB_TRY(wb_borrow_(buffer, &self));
    WB_TRY(check_range(buffer, start, length));
    HOST_TRY(COMPUTE(method_buffer_slice), self, start * buffer.type.size, length * buffer.type.size, &raw);
    return made(out, raw, buffer.type, length);
}

wb_status wb_read_only(wb_buffer *out, wb_buffer buffer) {
    COMPUTE(borrow_buffer_t) self;
    COMPUTE(own_buffer_t) raw;
    WB_TRY(wb_borrow_(buffer, &self));
    HOST_TRY(COMPUTE(method_buffer_read_only), self, &raw);
    return made(out, raw, buffer.type, buffer.length);
}

wb_status wb_cast_as(wb_buffer *out, wb_buffer buffer, wb_type type) {
    COMPUTE(borrow_buffer_t) self;
    COMPUTE(own_buffer_t) raw;
    WB_TRY(wb_borrow_(buffer, &self));
    HOST_TRY(COMPUTE(method_buffer_slice), self, 0, buffer.length * buffer.type.size, &raw);
    return wb_adopt_(out, raw, type);
}

wb_status wb_write_as(wb_buffer buffer, uint64_t start, wb_type type, const void *values, uint64_t length) {
    WB_TRY(check_transfer(buffer, start, type, values, length));
    COMPUTE(borrow_buffer_t) self = {buffer.handle.id};
    size_t size = (size_t)length * type.size;
    for (size_t done = 0; done < size; done += next_piece(size - done)) {
        bindings_list_u8_t piece = {(uint8_t *)values + done, next_piece(size - done)};
        HOST_TRY(COMPUTE(method_buffer_write), self, (start * type.size) + done, &piece);
    }
    return WB_OK;
}

wb_status wb_read_as(wb_buffer buffer, uint64_t start, wb_type type, void *values, uint64_t length) {
    WB_TRY(check_transfer(buffer, start, type, values, length));
    COMPUTE(borrow_buffer_t) self = {buffer.handle.id};
    size_t size = (size_t)length * type.size;
    for (size_t done = 0; done < size; done += next_piece(size - done)) {
        uint8_t *place = (uint8_t *)values + done;
        bindings_list_u8_t piece = {place, next_piece(size - done)};
        COMPUTE(error_t) error;
        wb_expect_list_(place, piece.len);
        bool is_read =
            COMPUTE(method_buffer_read)(self, (start * type.size) + done, piece.len, &piece, &error);
        wb_expect_list_(NULL, 0);
        if (!is_read) {
            wb_vacate_(place, &error);
            return wb_record_(&error);
        }
    }
    return WB_OK;
}

wb_status wb_fill_as(wb_buffer buffer, wb_type type, const void *value) {
    WB_TRY(wb_check_type_(buffer, type));
    bindings_list_u8_t pattern = {(uint8_t *)value, type.size};
    HOST_TRY(COMPUTE(method_buffer_fill), (COMPUTE(borrow_buffer_t)){buffer.handle.id}, &pattern);
    return WB_OK;
}

wb_status wb_copy(wb_buffer target, wb_buffer source) {
    COMPUTE(borrow_buffer_t) from;
    WB_TRY(wb_borrow_(source, &from));
    WB_TRY(wb_check_type_(target, source.type));
    HOST_TRY(COMPUTE(method_buffer_copy_from), (COMPUTE(borrow_buffer_t)){target.handle.id}, from);
    return WB_OK;
}

wb_status wb_wait(wb_buffer buffer) {
    COMPUTE(borrow_buffer_t) self;
    WB_TRY(wb_borrow_(buffer, &self));
    HOST_TRY(COMPUTE(method_buffer_wait), self);
    return WB_OK;
}

wb_status wb_is_ready(bool *out, wb_buffer buffer) {
    COMPUTE(borrow_buffer_t) self;
    wasi_io_poll_own_pollable_t pollable;
    WB_TRY(wb_borrow_(buffer, &self));
    HOST_TRY(COMPUTE(method_buffer_subscribe), self, &pollable);
    *out = wasi_io_poll_method_pollable_ready(wasi_io_poll_borrow_pollable(pollable));
    wasi_io_poll_pollable_drop_own(pollable);
    return WB_OK;
}
