// What the SDK's files share.
#pragma once

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "bindings.h"
#include "warpbox.h"

// The bindings' names for the interface `compute`.
#define COMPUTE(name) warpbox_gpu_compute_##name

// Makes a call of the bindings that takes an error last, and returns its failure to the caller.
#define HOST_TRY(function, ...) \
    do { \
        COMPUTE(error_t) error_; \
        if (!function(__VA_ARGS__, &error_)) return wb_record_(&error_); \
    } while (0)

// Makes the host's error the last failure, and frees it.
wb_status wb_record_(COMPUTE(error_t) * error);

// These end the program if there is no memory.
void *wb_allocate_(size_t count, size_t size);
char *wb_copy_text_(const uint8_t *bytes, size_t size);
char *wb_format_(size_t *size, const char *format, va_list values);

// The host puts the next list of exactly `size` bytes that it returns at `place`.
void wb_expect_list_(void *place, size_t size);
// If the call failed, a string of its error may have that size and be at `place`. This copies such a string
// to the heap, so that the error can be freed.
void wb_vacate_(void *place, COMPUTE(error_t) * error);

// Fails if the object is empty or freed, which the host would answer with a trap.
wb_status wb_check_handle_(wb_handle handle, const char *what);
wb_status wb_borrow_(wb_buffer buffer, COMPUTE(borrow_buffer_t) * out);
// Takes a handle whose bytes should be a whole number of elements.
wb_status wb_adopt_(wb_buffer *out, COMPUTE(own_buffer_t) raw, wb_type type);
// Too large a count gives too large a size, which the host then refuses.
uint64_t wb_bytes_of_(uint64_t count, wb_type type);
wb_status wb_check_type_(wb_buffer buffer, wb_type type);

// Fails if the text is NULL or not UTF-8, which the host would answer with a trap.
wb_status wb_string_(bindings_string_t *out, const char *text);

// The number by which the WIT's `typed-arg` names an element type.
uint32_t wb_element_code_(wb_type type);
// Declares a list for `wb_pass_args_` to set, which is freed when its scope ends.
#define RAW_ARGS(name) __attribute__((cleanup(wb_free_args_))) COMPUTE(list_typed_arg_t)(name) = {0}
wb_status wb_pass_args_(COMPUTE(list_typed_arg_t) * out, const wb_arg *args, size_t count);
void wb_free_args_(COMPUTE(list_typed_arg_t) * args);
