// Files and values that stay on the GPU between requests.

#include "internal.h"

wb_status wb_load_file_as(wb_buffer *out, const char *path, uint64_t offset, uint64_t size, wb_type type) {
    bindings_string_t text;
    COMPUTE(own_buffer_t) raw;
    WB_TRY(wb_string_(&text, path));
    HOST_TRY(warpbox_gpu_store_load_file, &text, offset, size == WB_TO_END ? NULL : &size, &raw);
    return wb_adopt_(out, raw, type);
}

wb_status wb_store_put(const char *key, wb_buffer value) {
    bindings_string_t text;
    COMPUTE(borrow_buffer_t) raw;
    WB_TRY(wb_string_(&text, key));
    WB_TRY(wb_borrow_(value, &raw));
    HOST_TRY(warpbox_gpu_store_put, &text, raw);
    return WB_OK;
}

wb_status wb_store_get_as(wb_buffer *out, const char *key, wb_type type) {
    bindings_string_t text;
    warpbox_gpu_store_option_own_buffer_t found;
    WB_TRY(wb_string_(&text, key));
    HOST_TRY(warpbox_gpu_store_get, &text, &found);
    if (!found.is_some) return wb_fail(WB_NOT_FOUND, "nothing is kept as `%s`", key);
    return wb_adopt_(out, found.val, type);
}

wb_status wb_store_remove(const char *key) {
    bindings_string_t text;
    WB_TRY(wb_string_(&text, key));
    HOST_TRY(warpbox_gpu_store_remove, &text);
    return WB_OK;
}
