// Values of the WIT as the canonical ABI lays them out, and what `native.c` and `arrays.c` share.

#pragma once

#include "python.h"

typedef __UINT8_TYPE__ u8;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __INT64_TYPE__ s64;

typedef struct {
    void *start;
    ssize length;
} List;
typedef struct {
    List name, value;
} Detail;
typedef struct {
    u8 code;
    List message, details;
} Error;
typedef struct {
    u8 failed;
    union {
        Error error;
        u32 handle;
        List handles;
    };
} Answer;
typedef void Read(u32 handle, u64 start, u64 count, Answer *);

#define IMPORT(interface, name) __attribute__((import_module(interface), import_name(name)))

// Frees a list that the host returned.
void free_list(List list);

// Raises the host's error, and returns null.
Object *fail(Error error);

// Takes (handle, start, count, size, into=None). It fills `into`, or else returns new bytes.
Object *read_with(Read read, Object *args);

// Adds the type and the functions of `arrays.c`. Returns 0, or -1 with an exception.
int add_arrays(Object *module);
