/* The writer, and records that threads prepare for it. */
#include "native.h"

#include <string.h>

#include "writer/private.h"

HANDLE_KIND(writer, collate_writer_close)
HANDLE_OPENER(writer, collate_writer_open)

static collate_status open_fields(const char *folder, const collate_options *options,
                                  void **pointer, collate_error *error) {
    collate_writer *opened = NULL;
    collate_status status = collate_private_writer.open_fields(folder, options, &opened, error);
    *pointer = opened;
    return status;
}

static PyObject *writer_open_fields(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return handle_open(&writer_kind, open_fields, arguments);
}

static PyObject *writer_prepares(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_writer *writer;
    return as_writer(handle, &writer) ? PyBool_FromLong(collate_private_writer.prepares(writer))
                                      : NULL;
}

static PyObject *writer_first_position(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_writer *writer;
    if (!as_writer(handle, &writer))
        return NULL;
    return PyLong_FromLongLong(collate_private_writer.first_position(writer));
}

static PyObject *writer_has_key(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_writer *writer;
    const char *key;
    if (!PyArg_ParseTuple(arguments, "O&s", as_writer, &writer, &key))
        return NULL;
    return PyBool_FromLong(collate_private_writer.has_key(writer, key));
}

static PyObject *writer_add(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_writer *writer;
    PyObject *records;
    if (!PyArg_ParseTuple(arguments, "O&O!", as_writer, &writer, &PyList_Type, &records))
        return NULL;
    record_list list;
    bool ok = records_from_python(records, &list);
    for (size_t i = 0; ok && i < list.count; i++) {
        collate_error error;
        collate_status status;
        WITHOUT_GIL(status = collate_writer_add(writer, &list.records[i], &error));
        ok = succeeded(status, &error);
    }
    records_free(&list);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *writer_set_classes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_writer *writer;
    const char *field;
    PyObject *classes;
    if (!PyArg_ParseTuple(arguments, "O&sO!", as_writer, &writer, &field, &PyTuple_Type, &classes))
        return NULL;
    size_t count;
    const char **names = texts_from_python(classes, "s", &count);
    if (!names)
        return NULL;
    collate_error error;
    bool ok = succeeded(
        collate_writer_set_classes(writer, field, count ? names : NULL, count, &error), &error);
    PyMem_Free(names);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *writer_finish(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_writer *writer;
    if (!as_writer(handle, &writer))
        return NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_writer_finish(writer, &error));
    return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

/* ---- Prepared records ------------------------------------------------------------------------ */

#define PENDING_NAME "prepared record"

typedef struct {
    PyObject *owners; /* of all that the rest points into */
    record_list list;
    clip_origin *origins;
    size_t origin_count;
    prepared_record *prepared;
} pending;

static void free_pending(pending *self) {
    collate_private_writer.release(self->prepared);
    records_free(&self->list);
    PyMem_Free(self->origins);
    Py_XDECREF(self->owners);
    PyMem_Free(self);
}

static void close_pending(PyObject *capsule) {
    free_pending(PyCapsule_GetPointer(capsule, PENDING_NAME));
}

/* From the field's name, load_clip's origin, the file's bytes, and its path or None. */
static bool take_origin(PyObject *source, clip_origin *origin) {
    const char *name;
    PyObject *found, *bytes, *path;
    if (!PyArg_ParseTuple(source, "sSSO", &name, &found, &bytes, &path))
        return false;
    if (PyBytes_Size(found) != sizeof *origin) {
        PyErr_SetString(PyExc_ValueError, "expected an origin from load_clip");
        return false;
    }
    memcpy(origin, PyBytes_AsString(found), sizeof *origin);
    origin->field = name;
    origin->bytes = PyBytes_AsString(bytes);
    origin->size = PyBytes_Size(bytes);
    origin->offset = 0;
    origin->path = path == Py_None ? NULL : PyBytes_AsString(path);
    return path == Py_None || origin->path;
}

static bool take_record(pending *self, PyObject *record, PyObject *origins) {
    PyObject *records = Py_BuildValue("[O]", record);
    self->owners = records ? Py_BuildValue("(NO)", records, origins) : NULL;
    if (!self->owners || !records_from_python(records, &self->list))
        return false;
    self->origin_count = (size_t)PyTuple_Size(origins);
    self->origins = PyMem_Calloc(self->origin_count + 1, sizeof *self->origins);
    if (!self->origins)
        return PyErr_NoMemory();
    for (size_t i = 0; i < self->origin_count; i++)
        if (!take_origin(PyTuple_GetItem(origins, (Py_ssize_t)i), &self->origins[i]))
            return false;
    return true;
}

static PyObject *writer_prepare(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_writer *writer;
    PyObject *record, *origins;
    if (!PyArg_ParseTuple(arguments, "O&OO!", as_writer, &writer, &record, &PyTuple_Type, &origins))
        return NULL;
    pending *self = PyMem_Calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    PyObject *capsule = NULL;
    if (take_record(self, record, origins)) {
        WITHOUT_GIL(
            self->prepared = collate_private_writer.prepare(
                writer, self->list.records, (origin_list){self->origins, self->origin_count}));
        capsule = PyCapsule_New(self, PENDING_NAME, close_pending);
    }
    if (!capsule)
        free_pending(self);
    return capsule;
}

static PyObject *writer_add_prepared(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_writer *writer;
    PyObject *capsule;
    if (!PyArg_ParseTuple(arguments, "O&O", as_writer, &writer, &capsule))
        return NULL;
    const pending *self = PyCapsule_GetPointer(capsule, PENDING_NAME);
    if (!self)
        return NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_private_writer.add(
                    writer, self->list.records, (origin_list){self->origins, self->origin_count},
                    self->prepared, &error));
    return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef writer_functions[] = {{"writer_open", writer_open, METH_VARARGS, NULL},
                                  {"writer_open_fields", writer_open_fields, METH_VARARGS, NULL},
                                  {"writer_prepares", writer_prepares, METH_O, NULL},
                                  {"writer_first_position", writer_first_position, METH_O, NULL},
                                  {"writer_has_key", writer_has_key, METH_VARARGS, NULL},
                                  {"writer_add", writer_add, METH_VARARGS, NULL},
                                  {"writer_prepare", writer_prepare, METH_VARARGS, NULL},
                                  {"writer_add_prepared", writer_add_prepared, METH_VARARGS, NULL},
                                  {"writer_set_classes", writer_set_classes, METH_VARARGS, NULL},
                                  {"writer_finish", writer_finish, METH_O, NULL},
                                  {0}};
