// The little that this module uses of CPython's stable ABI, for wasm32.

#pragma once

typedef long ssize;
typedef struct Object {
    ssize references;
    struct Object *type;
} Object;
typedef struct {
    void *start;
    Object *owner;
    ssize length, rest[8];
} View;
typedef struct {
    const char *name;
    void *call;
    int flags;
    const char *doc;
} Method;
typedef struct {
    const char *name;
    int type;
    ssize offset;
    int flags;
    const char *doc;
} Member;
typedef struct {
    int slot;
    void *value;
} Slot;
typedef struct {
    const char *name;
    int size, item_size;
    unsigned flags;
    Slot *slots;
} TypeSpec;
typedef struct {
    Object head;
    void *base[3];
    const char *name, *doc;
    ssize state_size;
    Method *methods;
    void *rest[4];
} ModuleSpec;

enum { METH_VARARGS = 1, METH_O = 8, METH_FASTCALL = 0x80, STABLE_ABI = 3 };
enum { Py_T_UINT = 11, Py_T_OBJECT_EX = 16, Py_READONLY = 1 };
enum { Py_tp_dealloc = 52, Py_tp_members = 72, Py_tp_free = 74 };
enum { Py_TPFLAGS_DISALLOW_INSTANTIATION = 1 << 7, Py_TPFLAGS_BASETYPE = 1 << 10 };

extern Object PyBool_Type, PyFloat_Type, PyLong_Type, PySlice_Type, PyUnicode_Type;
extern Object _Py_EllipsisObject, _Py_NoneStruct;
extern Object *PyExc_OverflowError, *PyExc_TypeError;

int PyArg_ParseTuple(Object *, const char *, ...);
Object *PyBool_FromLong(long);
void PyBuffer_Release(View *);
char *PyBytes_AsString(Object *);
Object *PyBytes_FromStringAndSize(const char *, ssize);
void PyErr_Clear(void);
Object *PyErr_NoMemory(void);
Object *PyErr_Occurred(void);
void PyErr_SetObject(Object *, Object *);
void PyErr_SetString(Object *, const char *);
double PyFloat_AsDouble(Object *);
int PyList_Append(Object *, Object *);
Object *PyList_New(ssize);
long long PyLong_AsLongLong(Object *);
long long PyLong_AsLongLongAndOverflow(Object *, int *);
unsigned long long PyLong_AsUnsignedLongLong(Object *);
Object *PyLong_FromLongLong(long long);
int PyModule_AddFunctions(Object *, Method *);
int PyModule_AddObjectRef(Object *, const char *, Object *);
Object *PyModule_Create2(ModuleSpec *, int);
Object *PyObject_CallFunction(Object *, const char *, ...);
Object *PyObject_GetAttr(Object *, Object *);
Object *PySequence_Tuple(Object *);
Object *PyTuple_GetItem(Object *, ssize);
Object *PyTuple_New(ssize);
int PyTuple_SetItem(Object *, ssize, Object *);
ssize PyTuple_Size(Object *);
Object *PyType_FromSpec(TypeSpec *);
Object *PyType_GenericAlloc(Object *, ssize);
void *PyType_GetSlot(Object *, int);
int PyType_IsSubtype(Object *, Object *);
const char *PyUnicode_AsUTF8AndSize(Object *, ssize *);
Object *PyUnicode_InternFromString(const char *);
Object *Py_BuildValue(const char *, ...);
void Py_DecRef(Object *);
void Py_IncRef(Object *);

void *calloc(unsigned long, unsigned long);
void *realloc(void *, unsigned long);
void free(void *);
