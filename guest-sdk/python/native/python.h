// The little that `native.c` uses of CPython's stable ABI, for wasm32.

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
    Object *(*call)(Object *module, Object *args);
    int flags;
    const char *doc;
} Method;
typedef struct {
    Object head;
    void *base[3];
    const char *name, *doc;
    ssize state_size;
    Method *methods;
    void *rest[4];
} ModuleSpec;

enum { METH_VARARGS = 1, STABLE_ABI = 3 };

extern Object PyBool_Type, PyFloat_Type, PyLong_Type;

int PyArg_ParseTuple(Object *, const char *, ...);
Object *PyBool_FromLong(long);
void PyBuffer_Release(View *);
char *PyBytes_AsString(Object *);
Object *PyBytes_FromStringAndSize(const char *, ssize);
void PyErr_Clear(void);
Object *PyErr_NewException(const char *, Object *, Object *);
Object *PyErr_Occurred(void);
void PyErr_SetObject(Object *, Object *);
double PyFloat_AsDouble(Object *);
int PyList_Append(Object *, Object *);
Object *PyList_New(ssize);
long long PyLong_AsLongLong(Object *);
Object *PyLong_FromLongLong(long long);
int PyModule_AddObjectRef(Object *, const char *, Object *);
Object *PyModule_Create2(ModuleSpec *, int);
Object *PyObject_GetAttr(Object *, Object *);
Object *PyTuple_GetItem(Object *, ssize);
ssize PyTuple_Size(Object *);
int PyType_IsSubtype(Object *, Object *);
Object *PyUnicode_InternFromString(const char *);
Object *Py_BuildValue(const char *, ...);
void Py_DecRef(Object *);

void *realloc(void *, unsigned long);
void free(void *);
