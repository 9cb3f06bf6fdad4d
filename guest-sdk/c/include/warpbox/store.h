// Data that stays on the GPU between requests, such as a model's weights.
#pragma once

#include "buffer.h"
#include "plan.h"

#define WB_TO_END UINT64_MAX

// A read-only buffer with `size` bytes of a file, or WB_TO_END, from the byte `offset`. They never pass
// through the program's memory, and later calls for the same range share the copy on the GPU.
#define wb_load_file(out, path, offset, size, type) wb_load_file_as(out, path, offset, size, WB_TYPE(type))
WB_API wb_status wb_load_file_as(wb_buffer *out, const char *path, uint64_t offset, uint64_t size,
                                 wb_type type);

// Keeps a snapshot for later requests to this version of this function. The host may drop it at any time.
WB_API wb_status wb_store_put(const char *key, wb_buffer value);

// A read-only view of what was kept, or WB_NOT_FOUND.
#define wb_store_get(out, key, type) wb_store_get_as(out, key, WB_TYPE(type))
WB_API wb_status wb_store_get_as(wb_buffer *out, const char *key, wb_type type);

// The same for a plan, with a snapshot of the buffers that it has captured. It must not write to those.
WB_API wb_status wb_store_put_plan(const char *key, wb_plan plan);
WB_API wb_status wb_store_get_plan(wb_plan *out, const char *key);

// Drops the buffer and the plan that have this key.
WB_API wb_status wb_store_remove(const char *key);
