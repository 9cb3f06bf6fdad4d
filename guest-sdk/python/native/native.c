// The calls that a program makes most, or with the most bytes, by the canonical ABI.
//
// The bindings that componentize-py generates take some ten microseconds a call. They take only `bytes`, copy
// them on the way in and out, and in 0.25.1 never free the copy of an argument. `_native.pyi` describes
// these functions, and `cargo xtask python-native` builds them.

#include "abi.h"

// A `typed-arg`: its case, and then its value.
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
} Argument;

// Cases of the WIT's `typed-arg`. A launch with more than MAX_ARGS goes through the bindings.
enum { ARG_POINTER = 0, ARG_INTEGER = 2, ARG_REAL = 4, MAX_ARGS = 64 };

#define EXPORT __attribute__((visibility("default")))
#define COMPUTE(name) IMPORT("warpbox:gpu/compute@0.1.0", name)

COMPUTE("[method]buffer.write") void buffer_write(u32, u64, void *, ssize, Answer *);
COMPUTE("[method]buffer.read") Read buffer_read;
COMPUTE("[method]kernel.launch-typed")
void kernel_launch(u32, u32, u32, u32, u32, u32, u32, u32, Argument *, ssize, Answer *);
IMPORT("wasi:io/streams@0.2.12", "[method]output-stream.write")
void stream_write(u32, void *, ssize, Answer *);

static Object *make_error, *handle_name, *raw_name, *dtype_name, *code_name;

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

void free_list(List list) {
    if (list.length && list.start != landing.start) free(list.start);
}

Object *fail(Error error) {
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
    Object *exception =
        PyObject_CallFunction(make_error, "is#N", error.code, error.message.start, error.message.length, details);
    if (exception) PyErr_SetObject(exception->type, exception);
    Py_DecRef(exception);
    free_list(error.message);
    free_list(error.details);
    return 0;
}

static Object *set_error_maker(Object *module, Object *function) {
    Py_IncRef(function);
    make_error = function;
    return Py_BuildValue("");
}

Object *read_with(Read read, Object *args) {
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

// An import has no address that a library can take.
static void read_bytes(u32 handle, u64 start, u64 count, Answer *answer) {
    buffer_read(handle, start, count, answer);
}

static Object *read_buffer(Object *module, Object *args) { return read_with(read_bytes, args); }

static Object *write_buffer(Object *module, Object *args) {
    u32 handle;
    u64 offset;
    View data;
    if (!PyArg_ParseTuple(args, "IKy*", &handle, &offset, &data)) return 0;
    Answer answer;
    buffer_write(handle, offset, data.start, data.length, &answer);
    PyBuffer_Release(&data);
    return answer.failed ? fail(answer.error) : Py_BuildValue("");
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
static int plain_argument(Object *value, Object *buffer_type, Argument *arg) {
    if (value->type == buffer_type) {
        u32 element = number_at(value, dtype_name, code_name);
        if (PyErr_Occurred()) return 0;
        *arg = (Argument){ARG_POINTER, .pointer = {number_at(value, raw_name, handle_name), element}};
    } else if (value->type == &PyLong_Type) {
        *arg = (Argument){ARG_INTEGER, .bits = PyLong_AsLongLong(value)};
    } else if (value->type == &PyFloat_Type) {
        *arg = (Argument){ARG_REAL, .real64 = PyFloat_AsDouble(value)};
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
    Argument lowered[MAX_ARGS];
    int is_plain = count <= MAX_ARGS;
    for (ssize i = 0; i < count && is_plain; i++) {
        is_plain = plain_argument(PyTuple_GetItem(values, i), buffer_type, &lowered[i]) && !PyErr_Occurred();
    }
    PyErr_Clear();
    Answer answer = {0};
    if (is_plain) kernel_launch(kernel, s[0], s[1], s[2], s[3], s[4], s[5], s[6], lowered, count, &answer);
    return answer.failed ? fail(answer.error) : PyBool_FromLong(is_plain);
}

EXPORT Object *PyInit__native(void) {
    static Method methods[] = {
        {"set_error_maker", set_error_maker, METH_O},
        {"read_buffer", read_buffer, METH_VARARGS},
        {"write_buffer", write_buffer, METH_VARARGS},
        {"write_stream", write_stream, METH_VARARGS},
        {"launch_if_plain", launch_if_plain, METH_VARARGS},
        {0},
    };
    static ModuleSpec spec = {.head = {1}, .name = "warpbox._native", .state_size = -1, .methods = methods};

    handle_name = PyUnicode_InternFromString("handle");
    raw_name = PyUnicode_InternFromString("_raw");
    dtype_name = PyUnicode_InternFromString("_dtype");
    code_name = PyUnicode_InternFromString("code");
    int is_ready = handle_name && raw_name && dtype_name && code_name;
    Object *module = is_ready ? PyModule_Create2(&spec, STABLE_ABI) : 0;
    if (module && add_arrays(module) == 0) return module;
    Py_DecRef(module);
    return 0;
}
