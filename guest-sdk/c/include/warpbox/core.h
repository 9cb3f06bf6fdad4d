// Errors, handles, and what concerns the whole program.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WB_API extern "C"
#else
#define WB_API
#endif

// What every call that can fail returns. The failures are the WIT's `error-code`, in order.
typedef enum __attribute__((warn_unused_result)) wb_status {
    WB_OK,
    WB_INVALID_ARGUMENT,
    WB_NOT_FOUND,
    WB_COMPILE_FAILED,
    WB_KERNEL_REJECTED,
    WB_KERNEL_FAULT,
    WB_TIMED_OUT,
    WB_QUOTA_EXCEEDED,
    WB_OUT_OF_MEMORY,
    WB_DEVICE_LOST,
    WB_UNSUPPORTED,
    WB_ACCESS_DENIED,
    WB_CANCELLED,
    WB_OTHER,
} wb_status;

// As the WIT spells it, such as "kernel-fault".
WB_API const char *wb_status_name(wb_status status);

// The cause of the last failure and, where there is one, its remedy. It lasts until the next failure.
WB_API const char *wb_error_message(void);

// A fact about the last failure, such as "kernel", "argument" or "offset", or NULL. It lasts as long.
WB_API const char *wb_error_detail(const char *name);

// Records a failure of your own, with a message as for `printf`, and returns `status`.
WB_API __attribute__((format(printf, 2, 3))) wb_status wb_fail(wb_status status, const char *format, ...);

// Unless `status` is WB_OK, prints the failure and exits with 1.
WB_API void wb_check(wb_status status);

// Returns a failure to the caller.
#define WB_TRY(call) \
    do { \
        wb_status wb_status_ = (call); \
        if (wb_status_ != WB_OK) return wb_status_; \
    } while (0)

// The first member of everything that the host keeps for the program. All zeros is no object.
typedef struct wb_handle {
    int32_t id;
    void (*drop)(struct wb_handle *);
} wb_handle;

WB_API void wb_release_(void *object);

// Releases a buffer or other object without waiting; queued work and views keep what they need. It does
// nothing the second time. A copy of the structure is the same object, so free only one of the two.
#define wb_free(object) wb_release_(&(object)->handle)

// Declares a variable that is freed when its scope ends: `WB_AUTO(wb_buffer, x);`
#define WB_AUTO(type, name) __attribute__((cleanup(wb_release_))) type name = WB_EMPTY_
#ifdef __cplusplus
#define WB_EMPTY_ \
    { \
    }
#else
#define WB_EMPTY_ {0}
#endif

// What holds on every device that the program may run on.
typedef struct wb_device_limits {
    uint32_t compute_capability;
    uint32_t multiprocessors;
    uint32_t max_threads_per_block;
    uint32_t max_shared_bytes;
    uint64_t memory_quota_bytes;
    uint64_t kernel_timeout_ns;
    bool dedicated;
    bool accelerated;
} wb_device_limits;

WB_API wb_device_limits wb_limits(void);

// Waits for all the program's work, and returns the first failure that no call has returned yet.
WB_API wb_status wb_synchronize(void);
