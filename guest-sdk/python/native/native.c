// The calls that a program makes most, or with the most bytes, by the canonical ABI.
//
// The bindings that componentize-py generates take some ten microseconds a call. They take only `bytes`, copy
// them on the way in and out, and in 0.25.1 never free the copy of an argument. `_native.pyi` describes
// these functions, and `cargo xtask python-native` builds them.

#include "python.h"

typedef __UINT8_TYPE__ u8;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;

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
    };
} Answer;
// An `operand`, or in memory a `typed-arg`: its case, and then its value.
typedef struct {
    u8 kind;
    union {
        u64 bits;
        double real64;
        struct {
            u32 handle, element;
        } pointer;
    };
    u64 offset;
} Variant;
typedef void Read(u32 handle, u64 start, u64 count, Answer *);

// Cases of the WIT's `typed-arg` and `operand`. A launch with more than MAX_ARGS goes through the bindings.
enum { ARG_POINTER = 0, ARG_INTEGER = 2, ARG_REAL = 4, MAX_ARGS = 64 };
enum { OPERAND_ARRAY, OPERAND_BOOLEAN, OPERAND_INTEGER, OPERAND_REAL };

#define EXPORT __attribute__((visibility("default")))
#define IMPORT(interface, name) __attribute__((import_module(interface), import_name(name)))
#define COMPUTE(name) IMPORT("warpbox:gpu/compute@0.1.0", name)
#define ARRAYS(name) IMPORT("warpbox:gpu/arrays@0.1.0", name)

COMPUTE("[method]buffer.write") void buffer_write(u32, u64, void *, ssize, Answer *);
COMPUTE("[method]buffer.read") Read buffer_read;
COMPUTE("[method]kernel.launch-typed")
void kernel_launch(u32, u32, u32, u32, u32, u32, u32, u32, Variant *, ssize, Answer *);
ARRAYS("[method]array.read") Read array_read;
ARRAYS("unary") void array_unary(u32, u32, u64, Answer *);
ARRAYS("binary") void array_binary(u32, u32, u64, u32, u64, Answer *);
ARRAYS("select") void array_select(u32, u64, u32, u64, u32, u64, Answer *);
ARRAYS("[resource-drop]array") void array_drop(u32);
IMPORT("wasi:io/streams@0.2.12", "[method]output-stream.write")
void stream_write(u32, void *, ssize, Answer *);

static Object *failure, *handle_name, *raw_name, *dtype_name, *code_name;

// Where the read that is under way should land, and whether the host has been given that place.
static List landing;
static int has_landed;

// The host asks here for room for what it returns.
EXPORT void *cabi_realloc(void *old, ssize old_size, ssize alignment, ssize size) {
    if (size == 0) return (void *)alignment;
    if (alignment == 1 && size == landing.length && !has_landed) {
        has_landed = 1;
        return landing.start;
    }
    void *room = realloc(old_size ? old : 0, size);
    if (!room) __builtin_trap();
    return room;
}

static void free_list(List list) {
    if (list.length && list.start != landing.start) free(list.start);
}

// Raises `Failure(code, message, details)`.
static void fail(Error error) {
    Object *details = PyList_New(0);
    for (ssize i = 0; i < error.details.length; i++) {
        Detail detail = ((Detail *)error.details.start)[i];
        Object *pair = Py_BuildValue("s#s#", detail.name.start, detail.name.length, detail.value.start,
                                     detail.value.length);
        if (details && pair) PyList_Append(details, pair);
        Py_DecRef(pair);
        free_list(detail.name);
        free_list(detail.value);
    }
    Object *args = Py_BuildValue("is#N", error.code, error.message.start, error.message.length, details);
    if (args) PyErr_SetObject(failure, args);
    Py_DecRef(args);
    free_list(error.message);
    free_list(error.details);
}

// Takes (handle, start, count, size, into=None). It fills `into`, or else returns new bytes.
static Object *read_with(Read read, Object *args) {
    u32 handle;
    u64 start, count;
    ssize size;
    View into = {0};
    if (!PyArg_ParseTuple(args, "IKKn|w*", &handle, &start, &count, &size, &into)) return 0;
    Object *made = PyBytes_FromStringAndSize(0, into.owner ? 0 : size);
    Answer answer = {0};
    if (made) {
        landing = into.owner ? (List){into.start, into.length} : (List){PyBytes_AsString(made), size};
        has_landed = 0;
        read(handle, start, count, &answer);
        if (answer.failed) fail(answer.error);
        landing = (List){0};
    }
    PyBuffer_Release(&into);
    if (!answer.failed) return made;
    Py_DecRef(made);
    return 0;
}

static Object *read_buffer(Object *module, Object *args) { return read_with(buffer_read, args); }

static Object *read_array(Object *module, Object *args) { return read_with(array_read, args); }

static Object *write_buffer(Object *module, Object *args) {
    u32 handle;
    u64 offset;
    View data;
    if (!PyArg_ParseTuple(args, "IKy*", &handle, &offset, &data)) return 0;
    Answer answer;
    buffer_write(handle, offset, data.start, data.length, &answer);
    PyBuffer_Release(&data);
    if (!answer.failed) return Py_BuildValue("");
    fail(answer.error);
    return 0;
}

static Object *write_stream(Object *module, Object *args) {
    u32 handle;
    View data;
    if (!PyArg_ParseTuple(args, "Iy*", &handle, &data)) return 0;
    Answer answer;
    stream_write(handle, data.start, data.length, &answer);
    PyBuffer_Release(&data);
    return PyBool_FromLong(!answer.failed);
}

// These leave an exception if they fail.
static u64 handle_of(Object *raw) {
    Object *number = raw ? PyObject_GetAttr(raw, handle_name) : 0;
    u64 handle = number ? PyLong_AsLongLong(number) : 0;
    Py_DecRef(number);
    return handle;
}

static Variant operand(Object *value) {
    if (PyType_IsSubtype(value->type, &PyFloat_Type))
        return (Variant){OPERAND_REAL, .real64 = PyFloat_AsDouble(value)};
    if (!PyType_IsSubtype(value->type, &PyLong_Type))
        return (Variant){OPERAND_ARRAY, .bits = handle_of(value)};
    return (Variant){value->type == &PyBool_Type ? OPERAND_BOOLEAN : OPERAND_INTEGER,
                     .bits = PyLong_AsLongLong(value)};
}

static Object *operate(Object *module, Object *args) {
    u32 operation;
    Object *given[3] = {0};
    if (!PyArg_ParseTuple(args, "IO|OO", &operation, &given[0], &given[1], &given[2])) return 0;
    Variant x[3] = {0};
    for (int i = 0; i < 3 && given[i]; i++) {
        x[i] = operand(given[i]);
        if (PyErr_Occurred()) return 0;
    }
    Answer answer;
    if (given[2])
        array_select(x[0].kind, x[0].bits, x[1].kind, x[1].bits, x[2].kind, x[2].bits, &answer);
    else if (given[1])
        array_binary(operation, x[0].kind, x[0].bits, x[1].kind, x[1].bits, &answer);
    else
        array_unary(operation, x[0].kind, x[0].bits, &answer);
    if (!answer.failed) return PyLong_FromLongLong(answer.handle);
    fail(answer.error);
    return 0;
}

static Object *drop_array(Object *module, Object *args) {
    u32 handle;
    if (!PyArg_ParseTuple(args, "I", &handle)) return 0;
    array_drop(handle);
    return Py_BuildValue("");
}

// Reads `value.outer.inner`, which is a number.
static u32 number_at(Object *value, Object *outer, Object *inner) {
    Object *middle = PyObject_GetAttr(value, outer);
    Object *number = middle ? PyObject_GetAttr(middle, inner) : 0;
    u32 result = number ? PyLong_AsLongLong(number) : 0;
    Py_DecRef(number);
    Py_DecRef(middle);
    return result;
}

// Says whether the value is a buffer, a float or an int. It leaves an exception for a closed buffer, and for
// an int of more than 64 bits.
static int plain_argument(Object *value, Object *buffer_type, Variant *arg) {
    if (value->type == buffer_type) {
        u32 element = number_at(value, dtype_name, code_name);
        if (PyErr_Occurred()) return 0;
        *arg = (Variant){ARG_POINTER, .pointer = {number_at(value, raw_name, handle_name), element}};
    } else if (value->type == &PyLong_Type) {
        *arg = (Variant){ARG_INTEGER, .bits = PyLong_AsLongLong(value)};
    } else if (value->type == &PyFloat_Type) {
        *arg = (Variant){ARG_REAL, .real64 = PyFloat_AsDouble(value)};
    } else {
        return 0;
    }
    return 1;
}

// Takes (kernel, shape, values, buffer_type). `s` is the shape: the grid, the block and the shared bytes.
static Object *launch_if_plain(Object *module, Object *args) {
    u32 kernel, s[7];
    Object *values, *buffer_type;
    if (!PyArg_ParseTuple(args, "I(IIIIIII)OO", &kernel, s, s + 1, s + 2, s + 3, s + 4, s + 5, s + 6, &values,
                          &buffer_type))
        return 0;
    ssize count = PyTuple_Size(values);
    if (count < 0) return 0;
    Variant lowered[MAX_ARGS];
    int is_plain = count <= MAX_ARGS;
    for (ssize i = 0; i < count && is_plain; i++) {
        is_plain = plain_argument(PyTuple_GetItem(values, i), buffer_type, &lowered[i]) && !PyErr_Occurred();
    }
    PyErr_Clear();
    Answer answer = {0};
    if (is_plain) kernel_launch(kernel, s[0], s[1], s[2], s[3], s[4], s[5], s[6], lowered, count, &answer);
    if (!answer.failed) return PyBool_FromLong(is_plain);
    fail(answer.error);
    return 0;
}

EXPORT Object *PyInit__native(void) {
    static Method methods[] = {
        {"read_buffer", read_buffer, METH_VARARGS},
        {"read_array", read_array, METH_VARARGS},
        {"write_buffer", write_buffer, METH_VARARGS},
        {"write_stream", write_stream, METH_VARARGS},
        {"operate", operate, METH_VARARGS},
        {"drop_array", drop_array, METH_VARARGS},
        {"launch_if_plain", launch_if_plain, METH_VARARGS},
        {0},
    };
    static ModuleSpec spec = {.head = {1}, .name = "warpbox._native", .state_size = -1, .methods = methods};

    handle_name = PyUnicode_InternFromString("handle");
    raw_name = PyUnicode_InternFromString("_raw");
    dtype_name = PyUnicode_InternFromString("_dtype");
    code_name = PyUnicode_InternFromString("code");
    failure = PyErr_NewException("warpbox._native.Failure", 0, 0);
    int is_ready = handle_name && raw_name && dtype_name && code_name && failure;
    Object *module = is_ready ? PyModule_Create2(&spec, STABLE_ABI) : 0;
    if (module && PyModule_AddObjectRef(module, "Failure", failure) == 0) return module;
    Py_DecRef(module);
    return 0;
}
