// The last failure, handles, and checks on what would make the host trap.

#include <stdio.h>

#include "internal.h"

static const char *const STATUS_NAMES[] = {
    "ok",           "invalid-argument", "not-found",      "compile-failed", "kernel-rejected",
    "kernel-fault", "timed-out",        "quota-exceeded", "out-of-memory",  "device-lost",
    "unsupported",  "access-denied",    "cancelled",      "other",
};

static struct {
    char *message;
    // A name, then its value, and so on.
    char **details;
    size_t count;
} failure;

const char *wb_status_name(wb_status status) { return STATUS_NAMES[status <= WB_OTHER ? status : WB_OTHER]; }

const char *wb_error_message(void) { return failure.message ? failure.message : ""; }

const char *wb_error_detail(const char *name) {
    for (size_t i = 0; i < failure.count; i += 2) {
        if (strcmp(failure.details[i], name) == 0) return failure.details[i + 1];
    }
    return NULL;
}

static void start_failure(char *message, size_t details) {
    for (size_t i = 0; i < failure.count; i++) free(failure.details[i]);
    free((void *)failure.details);
    free(failure.message);
    failure.message = message;
    failure.count = 2 * details;
    failure.details = (char **)wb_allocate_(failure.count, sizeof(char *));
}

wb_status wb_fail(wb_status status, const char *format, ...) {
    va_list values;
    size_t size = 0;
    va_start(values, format);
    start_failure(wb_format_(&size, format, values), 0);
    va_end(values);
    return status;
}

wb_status wb_record_(COMPUTE(error_t) * error) {
    start_failure(wb_copy_text_(error->message.ptr, error->message.len), error->details.len);
    for (size_t i = 0; i < error->details.len; i++) {
        const bindings_tuple2_string_string_t *detail = &error->details.ptr[i];
        failure.details[2 * i] = wb_copy_text_(detail->f0.ptr, detail->f0.len);
        failure.details[(2 * i) + 1] = wb_copy_text_(detail->f1.ptr, detail->f1.len);
    }
    wb_status status = (wb_status)(error->code + 1);
    COMPUTE(error_free)(error);
    return status;
}

void wb_check(wb_status status) {
    if (status == WB_OK) return;
    (void)fprintf(stderr, "error[%s]: %s\n", wb_status_name(status), wb_error_message());
    exit(1);
}

void wb_release_(void *object) {
    wb_handle *handle = object;
    if (handle->drop) handle->drop(handle);
    *handle = (wb_handle){0};
}

wb_status wb_check_handle_(wb_handle handle, const char *what) {
    if (handle.drop) return WB_OK;
    return wb_fail(WB_INVALID_ARGUMENT, "the %s was never made, or has been freed", what);
}

// The length of the UTF-8 sequence at `text`, or 0 if it is wrong.
static size_t sequence_length(const uint8_t *text) {
    // The least code point of each length. A smaller one is an overlong encoding.
    static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) return 1;
    // The first byte has as many leading ones as the sequence has bytes.
    size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4) return 0;
    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        point = (point << 6) | (text[i] & 0x3fU);
    }
    bool is_surrogate = point >= 0xd800 && point < 0xe000;
    return point >= LEAST[length] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

wb_status wb_string_(bindings_string_t *out, const char *text) {
    *out = (bindings_string_t){(uint8_t *)text, 0};
    if (!text) return wb_fail(WB_INVALID_ARGUMENT, "a string is NULL");
    while (text[out->len]) {
        size_t length = sequence_length(out->ptr + out->len);
        if (!length) return wb_fail(WB_INVALID_ARGUMENT, "a string is not UTF-8 at byte %zu", out->len);
        out->len += length;
    }
    return WB_OK;
}

wb_device_limits wb_limits(void) {
    COMPUTE(device_limits_t) limits;
    COMPUTE(limits)(&limits);
    return (wb_device_limits){
        .compute_capability = limits.compute_capability,
        .multiprocessors = limits.multiprocessors,
        .max_threads_per_block = limits.max_threads_per_block,
        .max_shared_bytes = limits.max_shared_bytes,
        .memory_quota_bytes = limits.memory_quota_bytes,
        .kernel_timeout_ns = limits.kernel_timeout_ns,
        .dedicated = limits.dedicated,
        .accelerated = limits.accelerated,
    };
}

wb_status wb_synchronize(void) {
    COMPUTE(error_t) error;
    if (!COMPUTE(synchronize)(&error)) return wb_record_(&error);
    return WB_OK;
}
