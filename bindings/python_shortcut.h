/* Shortcut(call, count, method) stands for a method of the facade that takes `count` buffers, `aad` and options.
 *
 * With no options it goes straight to the wrapper `call`, since the frame and the empty dictionary of a Python method
 * cost as much as encrypting 64 bytes. Any other use runs the method itself. */
#ifndef KR_BINDINGS_PYTHON_SHORTCUT_H
#define KR_BINDINGS_PYTHON_SHORTCUT_H

#include <Python.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    PyObject header;
    vectorcallfunc run;
    PyObject *call, *method, *handle_name;
    Py_ssize_t required; /* The arguments before `aad`, with `self`. */
} shortcut;

static inline bool names_only_aad(PyObject *names)
{
    return PyTuple_GET_SIZE(names) == 1 && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "aad") == 0;
}

static PyObject *shortcut_run(PyObject *object, PyObject *const *given, size_t flags, PyObject *names)
{
    const shortcut *self = (shortcut *)object;
    Py_ssize_t extra = PyVectorcall_NARGS(flags) - self->required;
    bool has_aad = names == NULL ? extra == 1 : extra == 0 && names_only_aad(names);
    if (!has_aad && (extra != 0 || names != NULL)) {
        return PyObject_Vectorcall(self->method, given, flags, names);
    }
    PyObject *handle = PyObject_GetAttr(given[0], self->handle_name);
    PyObject *arguments = handle != NULL ? PyTuple_New(self->required + 2) : NULL;
    if (arguments == NULL) {
        Py_XDECREF(handle);
        return NULL;
    }
    PyTuple_SET_ITEM(arguments, 0, handle);
    for (Py_ssize_t i = 1; i < self->required; i++) {
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(given[i]));
    }
    PyTuple_SET_ITEM(arguments, self->required, Py_NewRef(has_aad ? given[self->required] : Py_None));
    PyTuple_SET_ITEM(arguments, self->required + 1, Py_NewRef(Py_None));
    PyObject *result = PyCFunction_GET_FUNCTION(self->call)(PyCFunction_GET_SELF(self->call), arguments);
    Py_DECREF(arguments);
    return result;
}

static PyObject *shortcut_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *call, *method;
    unsigned char count;
    if (!PyArg_ParseTuple(arguments, "O!bO", &PyCFunction_Type, &call, &count, &method)) {
        return NULL;
    }
    if (PyCFunction_GET_FLAGS(call) != METH_VARARGS) {
        return PyErr_Format(PyExc_TypeError, "%R does not take a tuple of arguments", call);
    }
    PyObject *handle_name = PyUnicode_InternFromString("_handle");
    shortcut *self = handle_name != NULL ? PyObject_New(shortcut, type) : NULL;
    if (self == NULL) {
        Py_XDECREF(handle_name);
        return NULL;
    }
    *self = (shortcut){self->header, shortcut_run, Py_NewRef(call), Py_NewRef(method), handle_name, count + 1};
    return &self->header;
}

static void shortcut_dealloc(PyObject *object)
{
    shortcut *self = (shortcut *)object;
    Py_DECREF(self->call);
    Py_DECREF(self->method);
    Py_DECREF(self->handle_name);
    PyObject_Free(self);
}

/* Looked up on the class, it is the method, for help() and inspect to read. */
static PyObject *shortcut_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type))
{
    return instance != NULL ? PyMethod_New(self, instance) : Py_NewRef(((shortcut *)self)->method);
}

static PyObject *shortcut_attribute(PyObject *self, PyObject *name)
{
    PyObject *method = ((shortcut *)self)->method;
    return PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0 ? Py_NewRef(method)
                                                                      : PyObject_GetAttr(method, name);
}

static PyTypeObject shortcut_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "keyrail._core.Shortcut",
    .tp_basicsize = sizeof(shortcut),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = shortcut_new,
    .tp_dealloc = shortcut_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(shortcut, run),
    .tp_descr_get = shortcut_bind,
    .tp_getattro = shortcut_attribute,
};

#endif
