/* Handles as capsules, and small conversions that several files need. */
#include "native.h"

/* Closing a loader joins its workers, so other threads run meanwhile. */
static void close_capsule(PyObject *handle) {
    const handle_kind *kind = PyCapsule_GetContext(handle);
    if (!kind)
        return;
    void *pointer = PyCapsule_GetPointer(handle, kind->name);
    PyCapsule_SetContext(handle, NULL); /* cannot fail on a valid capsule */
    WITHOUT_GIL(kind->close(pointer));
}

PyObject *handle_wrap(const handle_kind *kind, void *pointer) {
    PyObject *handle = PyCapsule_New(pointer, kind->name, close_capsule);
    if (handle)
        PyCapsule_SetContext(handle, (void *)kind);
    else
        kind->close(pointer);
    return handle;
}

PyObject *handle_open(const handle_kind *kind, handle_opener open, PyObject *arguments) {
    const char *path;
    collate_options *options;
    PyObject *report = NULL;
    if (!PyArg_ParseTuple(arguments, "yO&|O", &path, as_options, &options, &report))
        return NULL;
    void *pointer = NULL;
    collate_error error;
    collate_status status = open_reporting(open, path, options, report, &pointer, &error);
    if (!PyErr_Occurred() && succeeded(status, &error))
        return handle_wrap(kind, pointer);
    kind->close(pointer); /* it is open if only logging failed */
    return NULL;
}

int handle_unwrap(const handle_kind *kind, PyObject *handle, void **into) {
    if (!PyCapsule_IsValid(handle, kind->name) || !PyCapsule_GetContext(handle)) {
        PyErr_Format(PyExc_ValueError, "expected an open %s", kind->name);
        return 0;
    }
    *into = PyCapsule_GetPointer(handle, kind->name);
    return 1;
}

PyObject *handle_close(PyObject *module, PyObject *handle) {
    (void)module;
    if (!PyCapsule_CheckExact(handle) || PyCapsule_GetDestructor(handle) != close_capsule)
        return PyErr_Format(PyExc_TypeError, "expected a handle, not %R", handle);
    close_capsule(handle);
    Py_RETURN_NONE;
}

void list_append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *texts_to_python(const char *const *texts, size_t count) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list_append(&list, text_to_python(texts[i]));
    return list;
}

const char **texts_from_python(PyObject *tuple, const char *format, size_t *count) {
    *count = (size_t)PyTuple_Size(tuple);
    const char **texts = PyMem_Calloc(*count + 1, sizeof *texts);
    if (!texts) {
        PyErr_NoMemory();
        return NULL;
    }
    for (size_t i = 0; i < *count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), format, &texts[i])) {
            PyMem_Free(texts);
            return NULL;
        }
    }
    return texts;
}

PyObject *shape_to_python(const int64_t *shape, int ndim) {
    PyObject *list = PyList_New(0);
    for (int axis = 0; list && axis < ndim; axis++)
        list_append(&list, PyLong_FromLongLong(shape[axis]));
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

int64_t shape_elements(const int64_t *shape, int ndim) {
    int64_t count = 1;
    for (int axis = 0; axis < ndim; axis++)
        count *= shape[axis];
    return count;
}
