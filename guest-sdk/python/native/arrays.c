// The base type of arrays, which owns a handle of the interface `tensors`, and that interface's frequent calls.

#include "abi.h"

// An `operand`: its case, and then its value.
typedef struct {
    u8 kind;
    union {
        u64 bits;
        double real;
        List text;
    };
} Operand;
typedef struct {
    u8 is_given;
    s64 value;
} Bound;
// A `subscript`, likewise.
typedef struct {
    u8 kind;
    union {
        s64 at;
        u32 handle;
        struct {
            Bound start, stop;
            s64 step;
        } span;
    };
} Subscript;
typedef struct {
    u64 memory, offset;
    List strides;
    u8 writable;
} Placement;

enum { OPERAND_ARRAY, OPERAND_BOOLEAN, OPERAND_INTEGER, OPERAND_NATURAL, OPERAND_REAL, OPERAND_TEXT };
enum { SUBSCRIPT_AT, SUBSCRIPT_SPAN, SUBSCRIPT_NEW_AXIS, SUBSCRIPT_ELLIPSIS, SUBSCRIPT_ARRAY };

#define TENSORS(name) IMPORT("warpbox:gpu/tensors@0.1.0", name)

TENSORS("[static]array.from-bytes") void array_from_bytes(u32, void *, ssize, void *, ssize, Answer *);
TENSORS("[method]array.element") u32 array_element(u32);
TENSORS("[method]array.shape") void array_shape(u32, List *);
TENSORS("[method]array.placement") void array_placement(u32, Placement *);
TENSORS("[method]array.index") void array_index(u32, void *, ssize, Answer *);
TENSORS("[method]array.assign")
void array_assign(u32, void *, ssize, u32, u64, u32, u32, const char *, ssize, Answer *);
TENSORS("[method]array.read") Read array_read;
TENSORS("[resource-drop]array") void array_drop(u32);
TENSORS("apply") void tensors_apply(const char *, ssize, void *, ssize, void *, ssize, Answer *);
TENSORS("apply-many") void tensors_apply_many(const char *, ssize, void *, ssize, void *, ssize, Answer *);
TENSORS("evaluate") void tensors_evaluate(void *, ssize, Answer *);
TENSORS("[method]compiled.call") void compiled_call(u32, void *, ssize, Answer *);

typedef struct {
    Object head;
    u32 handle, element, ndim;
    // `dtypes` keeps the first alive, and the array the second.
    Object *dtype, *shape;
} Array;

static Object *array_type, *start_name, *stop_name, *step_name;

// From `set_array_types`. The two tuples are indexed by the WIT's `element`.
static Object *ndarray_type, *scalar_types, *dtypes;

static int is_a(Object *value, Object *type) { return PyType_IsSubtype(value->type, type); }

static void release(Array *array) {
    Object *type = array->head.type;
    void (*free_object)(void *) = PyType_GetSlot(type, Py_tp_free);
    array_drop(array->handle);
    Py_DecRef(array->shape);
    free_object(array);
    Py_DecRef(type);
}

// Frees the list.
static Object *tuple_of_numbers(List numbers) {
    Object *tuple = PyTuple_New(numbers.length);
    for (ssize i = 0; tuple && i < numbers.length; i++) {
        Object *number = PyLong_FromLongLong(((s64 *)numbers.start)[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) {
            Py_DecRef(tuple);
            tuple = 0;
        }
    }
    free_list(numbers);
    return tuple;
}

// The object that owns a handle from now on.
static Object *wrap(u32 handle, int may_be_scalar) {
    List lengths;
    array_shape(handle, &lengths);
    u32 element = array_element(handle);
    Object *shape = tuple_of_numbers(lengths);
    Object *dtype = shape ? PyTuple_GetItem(dtypes, element) : 0;
    Array *array = 0;
    if (dtype) {
        int is_scalar = may_be_scalar && lengths.length == 0;
        array = (Array *)PyType_GenericAlloc(is_scalar ? PyTuple_GetItem(scalar_types, element) : ndarray_type, 0);
    }
    if (!array) {
        Py_DecRef(shape);
        array_drop(handle);
        return 0;
    }
    array->handle = handle;
    array->element = element;
    array->ndim = lengths.length;
    array->dtype = dtype;
    array->shape = shape;
    return &array->head;
}

// A tuple of arrays, in which those with no axes are scalars. Frees the list.
static Object *wrap_all(List handles) {
    Object *tuple = PyTuple_New(handles.length);
    for (ssize i = 0; i < handles.length; i++) {
        u32 handle = ((u32 *)handles.start)[i];
        if (!tuple) {
            array_drop(handle);
            continue;
        }
        Object *array = wrap(handle, 1);
        if (!array || PyTuple_SetItem(tuple, i, array) < 0) {
            Py_DecRef(tuple);
            tuple = 0;
        }
    }
    free_list(handles);
    return tuple;
}

// Each of these writes a Python value in the WIT's form. It returns 0 if it cannot.
typedef int Lower(Object *value, void *into);

static int refuse(Object *exception, const char *message) {
    PyErr_SetString(exception, message);
    return 0;
}

static int lower_handle(Object *value, void *into) {
    if (!is_a(value, array_type)) return refuse(PyExc_TypeError, "an array is needed here");
    *(u32 *)into = ((Array *)value)->handle;
    return 1;
}

static int lower_option(Object *value, void *into) {
    *(s64 *)into = PyLong_AsLongLong(value);
    return !PyErr_Occurred();
}

static int lower_operand(Object *value, void *into) {
    Operand *operand = into;
    if (is_a(value, array_type)) {
        *operand = (Operand){OPERAND_ARRAY, .bits = ((Array *)value)->handle};
    } else if (is_a(value, &PyFloat_Type)) {
        *operand = (Operand){OPERAND_REAL, .real = PyFloat_AsDouble(value)};
    } else if (is_a(value, &PyLong_Type)) {
        int overflow;
        operand->kind = value->type == &PyBool_Type ? OPERAND_BOOLEAN : OPERAND_INTEGER;
        operand->bits = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow) *operand = (Operand){OPERAND_NATURAL, .bits = PyLong_AsUnsignedLongLong(value)};
        if (PyErr_Occurred())
            return refuse(PyExc_OverflowError, "this integer is too large for an array; write it as a float");
    } else if (is_a(value, &PyUnicode_Type)) {
        operand->kind = OPERAND_TEXT;
        operand->text.start = (void *)PyUnicode_AsUTF8AndSize(value, &operand->text.length);
    } else {
        return refuse(PyExc_TypeError, "an array or a real number is needed here");
    }
    return !PyErr_Occurred();
}

// These three leave no exception: Python puts a subscript that they do not take in a plainer form.
static int lower_place(Object *value, s64 *into) {
    if (value->type != &PyLong_Type) return 0;
    int overflow;
    *into = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
}

static int lower_bound(Object *slice, Object *name, Bound *bound) {
    Object *value = PyObject_GetAttr(slice, name);
    bound->is_given = value != &_Py_NoneStruct;
    int is_plain = !bound->is_given || lower_place(value, &bound->value);
    Py_DecRef(value);
    return is_plain;
}

static int lower_subscript(Object *value, void *into) {
    Subscript *subscript = into;
    if (value->type == &PySlice_Type) {
        Bound step = {0, 1};
        int is_plain = lower_bound(value, start_name, &subscript->span.start) &&
                       lower_bound(value, stop_name, &subscript->span.stop) && lower_bound(value, step_name, &step);
        subscript->kind = SUBSCRIPT_SPAN;
        subscript->span.step = step.value;
        return is_plain;
    }
    if (value == &_Py_NoneStruct) {
        subscript->kind = SUBSCRIPT_NEW_AXIS;
    } else if (value == &_Py_EllipsisObject) {
        subscript->kind = SUBSCRIPT_ELLIPSIS;
    } else if (value->type == ndarray_type) {
        subscript->kind = SUBSCRIPT_ARRAY;
        subscript->handle = ((Array *)value)->handle;
    } else {
        subscript->kind = SUBSCRIPT_AT;
        return lower_place(value, &subscript->at);
    }
    return 1;
}

// Lowers each item of a tuple or a list, which must outlive the result. The caller frees `list->start`, even if
// this fails.
static int lower_all(Object *sequence, Lower lower, ssize item_size, List *list) {
    Object *items = PySequence_Tuple(sequence);
    if (!items) return 0;
    list->length = PyTuple_Size(items);
    list->start = calloc(list->length + 1, item_size);
    int is_lowered = list->start != 0;
    if (!is_lowered) PyErr_NoMemory();
    for (ssize i = 0; is_lowered && i < list->length; i++) {
        is_lowered = lower(PyTuple_GetItem(items, i), (char *)list->start + i * item_size);
    }
    Py_DecRef(items);
    return is_lowered;
}

typedef enum { ARRAY_OR_SCALAR, ALWAYS_ARRAY, SEVERAL } Results;

// Takes (operation, operands, options=()).
static Object *apply_for(Results results, Object **args, ssize count) {
    if (count != 2 && count != 3) {
        refuse(PyExc_TypeError, "this takes an operation, its operands and its options");
        return 0;
    }
    ssize length;
    const char *name = PyUnicode_AsUTF8AndSize(args[0], &length);
    List operands = {0};
    List options = {0};
    int is_lowered = name && lower_all(args[1], lower_operand, sizeof(Operand), &operands) &&
                     (count == 2 || lower_all(args[2], lower_option, sizeof(s64), &options));
    Answer answer;
    if (is_lowered && results == SEVERAL) {
        tensors_apply_many(name, length, operands.start, operands.length, options.start, options.length, &answer);
    } else if (is_lowered) {
        tensors_apply(name, length, operands.start, operands.length, options.start, options.length, &answer);
    }
    free(operands.start);
    free(options.start);
    if (!is_lowered) return 0;
    if (answer.failed) return fail(answer.error);
    return results == SEVERAL ? wrap_all(answer.handles) : wrap(answer.handle, results == ARRAY_OR_SCALAR);
}

static Object *apply(Object *module, Object **args, ssize count) {
    return apply_for(ARRAY_OR_SCALAR, args, count);
}

static Object *make(Object *module, Object **args, ssize count) { return apply_for(ALWAYS_ARRAY, args, count); }

static Object *apply_many(Object *module, Object **args, ssize count) { return apply_for(SEVERAL, args, count); }

static Object *index_if_plain(Object *module, Object *args) {
    Array *array;
    Object *key;
    if (!PyArg_ParseTuple(args, "O!O", array_type, &array, &key)) return 0;
    List subscripts = {0};
    Answer answer;
    int is_plain = lower_all(key, lower_subscript, sizeof(Subscript), &subscripts);
    if (is_plain) array_index(array->handle, subscripts.start, subscripts.length, &answer);
    free(subscripts.start);
    if (!is_plain) return PyErr_Occurred() ? 0 : Py_BuildValue("");
    return answer.failed ? fail(answer.error) : wrap(answer.handle, 0);
}

static Object *assign_if_plain(Object *module, Object *args) {
    Array *array;
    Object *key, *given;
    const char *combine;
    ssize length;
    if (!PyArg_ParseTuple(args, "O!OOz#", array_type, &array, &key, &given, &combine, &length)) return 0;
    Operand value = {0};
    if (!lower_operand(given, &value)) return 0;
    if (value.kind == OPERAND_TEXT) {
        refuse(PyExc_TypeError, "an array holds numbers, and not text");
        return 0;
    }
    List subscripts = {0};
    Answer answer = {0};
    int is_plain = lower_all(key, lower_subscript, sizeof(Subscript), &subscripts);
    if (is_plain) {
        array_assign(array->handle, subscripts.start, subscripts.length, value.kind, value.bits, 0, combine != 0,
                     combine, length, &answer);
    }
    free(subscripts.start);
    if (PyErr_Occurred()) return 0;
    return answer.failed ? fail(answer.error) : PyBool_FromLong(is_plain);
}

static Object *from_bytes(Object *module, Object *args) {
    u32 element;
    Object *lengths;
    View data;
    if (!PyArg_ParseTuple(args, "IOy*", &element, &lengths, &data)) return 0;
    List shape = {0};
    Answer answer;
    int is_lowered = lower_all(lengths, lower_option, sizeof(s64), &shape);
    if (is_lowered) array_from_bytes(element, shape.start, shape.length, data.start, data.length, &answer);
    free(shape.start);
    PyBuffer_Release(&data);
    if (!is_lowered) return 0;
    return answer.failed ? fail(answer.error) : wrap(answer.handle, 0);
}

static Object *evaluate(Object *module, Object *arrays) {
    List handles = {0};
    Answer answer;
    int is_lowered = lower_all(arrays, lower_handle, sizeof(u32), &handles);
    if (is_lowered) tensors_evaluate(handles.start, handles.length, &answer);
    free(handles.start);
    if (!is_lowered) return 0;
    return answer.failed ? fail(answer.error) : Py_BuildValue("");
}

static Object *call_compiled(Object *module, Object *args) {
    u32 compiled;
    Object *arrays;
    if (!PyArg_ParseTuple(args, "IO", &compiled, &arrays)) return 0;
    List handles = {0};
    Answer answer;
    int is_lowered = lower_all(arrays, lower_handle, sizeof(u32), &handles);
    if (is_lowered) compiled_call(compiled, handles.start, handles.length, &answer);
    free(handles.start);
    if (!is_lowered) return 0;
    return answer.failed ? fail(answer.error) : wrap_all(answer.handles);
}

static Object *placement(Object *module, Object *array) {
    u32 handle;
    if (!lower_handle(array, &handle)) return 0;
    Placement found;
    array_placement(handle, &found);
    Object *strides = tuple_of_numbers(found.strides);
    return Py_BuildValue("KKNN", found.memory, found.offset, strides, PyBool_FromLong(found.writable));
}

// An import has no address that a library can take.
static void read_elements(u32 handle, u64 start, u64 count, Answer *answer) {
    array_read(handle, start, count, answer);
}

static Object *read_array(Object *module, Object *args) { return read_with(read_elements, args); }

static Object *adopt(Object *module, Object *args) {
    u32 handle;
    int may_be_scalar;
    return PyArg_ParseTuple(args, "Ip", &handle, &may_be_scalar) ? wrap(handle, may_be_scalar) : 0;
}

static Object *set_array_types(Object *module, Object *args) {
    if (!PyArg_ParseTuple(args, "OOO", &ndarray_type, &scalar_types, &dtypes)) return 0;
    // This keeps all three alive for good.
    Py_IncRef(args);
    return Py_BuildValue("");
}

int add_arrays(Object *module) {
    static Method methods[] = {
        {"set_array_types", set_array_types, METH_VARARGS},
        {"apply", apply, METH_FASTCALL},
        {"make", make, METH_FASTCALL},
        {"apply_many", apply_many, METH_FASTCALL},
        {"index_if_plain", index_if_plain, METH_VARARGS},
        {"assign_if_plain", assign_if_plain, METH_VARARGS},
        {"from_bytes", from_bytes, METH_VARARGS},
        {"evaluate", evaluate, METH_O},
        {"call_compiled", call_compiled, METH_VARARGS},
        {"placement", placement, METH_O},
        {"read_array", read_array, METH_VARARGS},
        {"adopt", adopt, METH_VARARGS},
        {0},
    };
    static Member members[] = {
        {"_handle", Py_T_UINT, __builtin_offsetof(Array, handle), Py_READONLY},
        {"_element", Py_T_UINT, __builtin_offsetof(Array, element), Py_READONLY},
        {"ndim", Py_T_UINT, __builtin_offsetof(Array, ndim), Py_READONLY},
        {"dtype", Py_T_OBJECT_EX, __builtin_offsetof(Array, dtype), Py_READONLY},
        {"shape", Py_T_OBJECT_EX, __builtin_offsetof(Array, shape), Py_READONLY},
        {0},
    };
    static Slot slots[] = {{Py_tp_dealloc, release}, {Py_tp_members, members}, {0}};
    static TypeSpec spec = {
        .name = "warpbox._native.Array",
        .size = sizeof(Array),
        .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };

    start_name = PyUnicode_InternFromString("start");
    stop_name = PyUnicode_InternFromString("stop");
    step_name = PyUnicode_InternFromString("step");
    array_type = PyType_FromSpec(&spec);
    if (!start_name || !stop_name || !step_name || !array_type) return -1;
    if (PyModule_AddObjectRef(module, "Array", array_type) < 0) return -1;
    return PyModule_AddFunctions(module, methods);
}
