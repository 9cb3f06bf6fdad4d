// The program's own memory, and where the host puts what it returns.

#include <stdio.h>

#include "internal.h"

static struct {
    void *place;
    size_t size;
} expected;

static void *or_abort(void *memory) {
    if (!memory) abort();
    return memory;
}

void *wb_allocate_(size_t count, size_t size) { return or_abort(calloc(count ? count : 1, size)); }

char *wb_copy_text_(const uint8_t *bytes, size_t size) {
    char *text = wb_allocate_(size + 1, 1);
    if (size) memcpy(text, bytes, size);
    return text;
}

char *wb_format_(size_t *size, const char *format, va_list values) {
    va_list again;
    va_copy(again, values);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    *size = length > 0 ? (size_t)length : 0;
    char *text = wb_allocate_(*size + 1, 1);
    (void)vsnprintf(text, *size + 1, format, values);
    return text;
}

void wb_expect_list_(void *place, size_t size) {
    expected.place = place;
    expected.size = size;
}

// This takes the place of the bindings' own, so that a read needs no second copy.
__attribute__((export_name("cabi_realloc"))) void *cabi_realloc(void *old, size_t old_size, size_t align,
                                                                size_t size) {
    (void)old_size;
    if (size == 0) return (void *)align; // NOLINT(performance-no-int-to-ptr): the ABI's empty list.
    if (old || align != 1 || size != expected.size) return or_abort(realloc(old, size));
    expected.size = 0;
    return expected.place;
}

static void move_if_at(void *place, bindings_string_t *text) {
    if (text->ptr == place) text->ptr = (uint8_t *)wb_copy_text_(text->ptr, text->len);
}

void wb_vacate_(void *place, COMPUTE(error_t) * error) {
    move_if_at(place, &error->message);
    for (size_t i = 0; i < error->details.len; i++) {
        move_if_at(place, &error->details.ptr[i].f0);
        move_if_at(place, &error->details.ptr[i].f1);
    }
}
