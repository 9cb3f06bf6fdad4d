// Arrays that kernels can use. Lengths and offsets count elements.
//
// The macros take the element type from a pointer or a type's name, and a buffer remembers its own, so
// reading floats as integers is an error. Any transfer can be as large as the program's memory.
#pragma once

#include "core.h"

// The bits of the two 16-bit floating types.
typedef struct wb_f16 {
    uint16_t bits;
} wb_f16;
typedef struct wb_bf16 {
    uint16_t bits;
} wb_bf16;

typedef enum wb_kind { WB_SIGNED, WB_UNSIGNED, WB_FLOATING, WB_BFLOATING, WB_OPAQUE } wb_kind;

// Structures are opaque, and told apart only by their size.
typedef struct wb_type {
    wb_kind kind;
    uint32_t size;
} wb_type;

static inline wb_type wb_type_(wb_kind kind, size_t size) {
    wb_type type = {kind, (uint32_t)size};
    return type;
}

#ifdef __cplusplus
template <class T> constexpr wb_kind wb_kind_of_(const volatile T *) {
    if (__is_floating_point(T) || __is_same(T, wb_f16)) return WB_FLOATING;
    if (__is_same(T, wb_bf16)) return WB_BFLOATING;
    if (!__is_integral(T)) return WB_OPAQUE;
    return __is_signed(T) ? WB_SIGNED : WB_UNSIGNED;
}
#define WB_KIND_OF_(pointer) wb_kind_of_(static_cast<__typeof__(&*(pointer))>(nullptr))
#else
// clang-format off
#define WB_KIND_OF_(pointer) _Generic(*(pointer), \
    char: WB_SIGNED, signed char: WB_SIGNED, short: WB_SIGNED, int: WB_SIGNED, long: WB_SIGNED, \
    long long: WB_SIGNED, bool: WB_UNSIGNED, unsigned char: WB_UNSIGNED, unsigned short: WB_UNSIGNED, \
    unsigned: WB_UNSIGNED, unsigned long: WB_UNSIGNED, unsigned long long: WB_UNSIGNED, \
    float: WB_FLOATING, double: WB_FLOATING, wb_f16: WB_FLOATING, wb_bf16: WB_BFLOATING, default: WB_OPAQUE)
// clang-format on
#endif

#define WB_TYPE_AT(pointer) wb_type_(WB_KIND_OF_(pointer), sizeof *(pointer))
#define WB_TYPE(type) WB_TYPE_AT((type *)0)

// Elements that a failed launch may have written are spoiled: reading them, or anything computed from them,
// gives that launch's error until a write, a fill or a copy replaces them.
typedef struct wb_buffer {
    wb_handle handle;
    wb_type type;
    uint64_t length;
} wb_buffer;

// Each function that makes an object puts it in its first argument, which a failure leaves as it was.

// `wb_zeroed(&x, float, 100)`
#define wb_zeroed(out, type, length) wb_zeroed_as(out, WB_TYPE(type), length)
WB_API wb_status wb_zeroed_as(wb_buffer *out, wb_type type, uint64_t length);

#define wb_from_array(out, values, length) wb_from_array_as(out, WB_TYPE_AT(values), values, length)
WB_API wb_status wb_from_array_as(wb_buffer *out, wb_type type, const void *values, uint64_t length);

// A view of some elements. A kernel that is given it reaches only those.
WB_API wb_status wb_slice(wb_buffer *out, wb_buffer buffer, uint64_t start, uint64_t length);

// A view through which nothing can be written.
WB_API wb_status wb_read_only(wb_buffer *out, wb_buffer buffer);

// A view of the same bytes as another type.
#define wb_cast(out, buffer, type) wb_cast_as(out, buffer, WB_TYPE(type))
WB_API wb_status wb_cast_as(wb_buffer *out, wb_buffer buffer, wb_type type);

// Queues a write. `values` can be reused at once.
#define wb_write(buffer, start, values, length) wb_write_as(buffer, start, WB_TYPE_AT(values), values, length)
WB_API wb_status wb_write_as(wb_buffer buffer, uint64_t start, wb_type type, const void *values,
                             uint64_t length);

// Waits for the work that writes these elements, and for no other, and puts them straight into `values`.
// After a failure, `values` holds nothing of use.
#define wb_read(buffer, start, values, length) wb_read_as(buffer, start, WB_TYPE_AT(values), values, length)
WB_API wb_status wb_read_as(wb_buffer buffer, uint64_t start, wb_type type, void *values, uint64_t length);

// Queues setting every element to what `value` points at.
#define wb_fill(buffer, value) wb_fill_as(buffer, WB_TYPE_AT(value), value)
WB_API wb_status wb_fill_as(wb_buffer buffer, wb_type type, const void *value);

// Queues a copy between buffers of one type and length. The two may overlap.
WB_API wb_status wb_copy(wb_buffer target, wb_buffer source);

// Waits for the work that writes this buffer, without fetching it.
WB_API wb_status wb_wait(wb_buffer buffer);

// Whether that work is over, well or badly. It never waits.
WB_API wb_status wb_is_ready(bool *out, wb_buffer buffer);
