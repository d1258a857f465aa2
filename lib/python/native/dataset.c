/* Datasets on disk: random access and the writer. */
#include "native.h"

HANDLE_KIND(dataset, collate_dataset_close)
HANDLE_OPENER(dataset, collate_dataset_open)
HANDLE_KIND(writer, collate_writer_close)
HANDLE_OPENER(writer, collate_writer_open)

static PyObject *dataset_length(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_dataset *dataset;
    if (!as_dataset(handle, &dataset))
        return NULL;
    return PyLong_FromLongLong(collate_dataset_summary(dataset)->records);
}

static PyObject *dataset_summary(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_dataset *dataset;
    if (!as_dataset(handle, &dataset))
        return NULL;
    const collate_summary *summary = collate_dataset_summary(dataset);
    return Py_BuildValue("(iN)", summary->format_version,
                         summary->audio_field ? text_to_python(summary->audio_field)
                                              : Py_NewRef(Py_None));
}

PyObject *field_to_python(const collate_field *field) {
    PyObject *shape = shape_to_python(field->shape, field->ndim);
    PyObject *classes = shape ? texts_to_python(field->classes, field->class_count) : NULL;
    PyObject *name = classes ? text_to_python(field->name) : NULL;
    PyObject *rate = NULL;
    if (name)
        rate = field->has_rate ? PyFloat_FromDouble(field->rate) : Py_NewRef(Py_None);
    return Py_BuildValue("(NsNOiNN)", name, collate_dtype_name(field->dtype), shape,
                         field->is_audio ? Py_True : Py_False, field->sample_rate, classes, rate);
}

static PyObject *dataset_fields(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_dataset *dataset;
    if (!as_dataset(handle, &dataset))
        return NULL;
    PyObject *list = PyList_New(0);
    const collate_field *field;
    for (size_t i = 0; list && (field = collate_dataset_field(dataset, i)); i++)
        list_append(&list, field_to_python(field));
    return list;
}

/* Copies the values, since the library's may lie at any alignment. */
PyObject *value_to_python(const collate_value *value) {
    int64_t bytes =
        shape_elements(value->shape, value->ndim) * (int64_t)collate_dtype_size(value->dtype);
    PyObject *data = value->dtype == COLLATE_TEXT
                         ? text_to_python(value->data)
                         : PyByteArray_FromStringAndSize(value->data, (Py_ssize_t)bytes);
    PyObject *shape = data ? shape_to_python(value->shape, value->ndim) : NULL;
    PyObject *name = shape ? text_to_python(value->name) : NULL;
    return Py_BuildValue("(NsNN)", name, collate_dtype_name(value->dtype), shape, data);
}

static PyObject *record_to_python(const collate_record *record) {
    PyObject *values = PyList_New(0);
    for (size_t i = 0; values && i < record->value_count; i++)
        list_append(&values, value_to_python(&record->values[i]));
    return values ? Py_BuildValue("(NN)", text_to_python(record->key), values) : NULL;
}

static PyObject *dataset_read(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_dataset *dataset;
    long long index;
    if (!PyArg_ParseTuple(arguments, "O&L", as_dataset, &dataset, &index))
        return NULL;
    collate_record *record;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_dataset_read(dataset, index, &record, &error));
    PyObject *result = succeeded(status, &error) ? record_to_python(record) : NULL;
    collate_record_free(record);
    return result;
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

PyMethodDef dataset_functions[] = {{"dataset_open", dataset_open, METH_VARARGS, NULL},
                                   {"dataset_length", dataset_length, METH_O, NULL},
                                   {"dataset_summary", dataset_summary, METH_O, NULL},
                                   {"dataset_fields", dataset_fields, METH_O, NULL},
                                   {"dataset_read", dataset_read, METH_VARARGS, NULL},
                                   {"writer_open", writer_open, METH_VARARGS, NULL},
                                   {"writer_add", writer_add, METH_VARARGS, NULL},
                                   {"writer_set_classes", writer_set_classes, METH_VARARGS, NULL},
                                   {"writer_finish", writer_finish, METH_O, NULL},
                                   {0}};
