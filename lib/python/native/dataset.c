/* Random access to a dataset. */
#include "native.h"

#include "base/convert.h"
#include "writer/private.h"

HANDLE_KIND(dataset, collate_dataset_close)
HANDLE_OPENER(dataset, collate_dataset_open)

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
    return Py_BuildValue("(NN)", PyBool_FromLong(collate_private_writer.has_further_audio(dataset)),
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
        list_append(&values, Py_BuildValue("(Ni)", value_to_python(&record->values[i]),
                                           record->values[i].sample_rate));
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
    INTERRUPTIBLY(status = collate_dataset_read(dataset, index, &record, &error));
    PyObject *result = succeeded(status, &error) ? record_to_python(record) : NULL;
    collate_record_free(record);
    return result;
}

static PyObject *dataset_find(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_dataset *dataset;
    const char *key;
    if (!PyArg_ParseTuple(arguments, "O&s", as_dataset, &dataset, &key))
        return NULL;
    int64_t index;
    collate_error error;
    collate_status status = collate_dataset_find(dataset, key, &index, &error);
    return succeeded(status, &error) ? PyLong_FromLongLong(index) : NULL;
}

/* Gives `result` back, unless the walk that made it stopped early, at damage in the index. */
static PyObject *if_whole(collate_dataset *dataset, int64_t reached, PyObject *result) {
    if (!result || reached == collate_dataset_summary(dataset)->records)
        return result;
    Py_DECREF(result);
    collate_record *record;
    collate_error error;
    if (succeeded(collate_dataset_read(dataset, reached, &record, &error), &error))
        PyErr_SetString(PyExc_IndexError, "there is no such field");
    collate_record_free(record);
    return NULL;
}

/* A field of text or, for -1, the keys. */
static PyObject *dataset_texts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_dataset *dataset;
    Py_ssize_t field;
    if (!PyArg_ParseTuple(arguments, "O&n", as_dataset, &dataset, &field))
        return NULL;
    PyObject *list = PyList_New(0);
    int64_t i = 0;
    for (collate_value value; list; i++) {
        if (field < 0 ? !(value.data = collate_dataset_key(dataset, i))
                      : !collate_dataset_peek(dataset, i, (size_t)field, &value))
            break;
        list_append(&list, text_to_python(value.data));
    }
    return if_whole(dataset, i, list);
}

/* The length of each of an array's values, as int64. */
static PyObject *dataset_lengths(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_dataset *dataset;
    Py_ssize_t field;
    if (!PyArg_ParseTuple(arguments, "O&n", as_dataset, &dataset, &field))
        return NULL;
    int64_t count = collate_dataset_summary(dataset)->records;
    PyObject *lengths = PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(int64_t));
    collate_value value;
    int64_t i = 0;
    for (; lengths && collate_dataset_peek(dataset, i, (size_t)field, &value); i++)
        memcpy(PyByteArray_AsString(lengths) + (size_t)i * sizeof(int64_t), value.shape,
               sizeof(int64_t));
    return if_whole(dataset, i, lengths);
}

/* All of a field's elements in its type, with float32 for bfloat16. None if some need a read. */
static PyObject *dataset_numbers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_dataset *dataset;
    Py_ssize_t field, count;
    if (!PyArg_ParseTuple(arguments, "O&nn", as_dataset, &dataset, &field, &count))
        return NULL;
    collate_dtype dtype = collate_dataset_field(dataset, (size_t)field)->dtype;
    if (dtype == COLLATE_BFLOAT16)
        dtype = COLLATE_FLOAT32;
    collate_value value;
    for (int64_t i = 0; collate_dataset_peek(dataset, i, (size_t)field, &value); i++)
        if (!value.data && shape_elements(value.shape, value.ndim) > 0)
            Py_RETURN_NONE;
    Py_ssize_t size = (Py_ssize_t)collate_dtype_size(dtype);
    PyObject *numbers = PyByteArray_FromStringAndSize(NULL, count * size);
    char *next = numbers ? PyByteArray_AsString(numbers) : NULL;
    int64_t i = 0;
    for (; next && collate_dataset_peek(dataset, i, (size_t)field, &value); i++) {
        int64_t elements = shape_elements(value.shape, value.ndim);
        if (elements > 0)
            convert_elements(next, dtype, value.data, value.dtype, elements, false);
        next += elements * size;
    }
    return if_whole(dataset, i, numbers);
}

PyMethodDef dataset_functions[] = {{"dataset_open", dataset_open, METH_VARARGS, NULL},
                                   {"dataset_length", dataset_length, METH_O, NULL},
                                   {"dataset_summary", dataset_summary, METH_O, NULL},
                                   {"dataset_fields", dataset_fields, METH_O, NULL},
                                   {"dataset_read", dataset_read, METH_VARARGS, NULL},
                                   {"dataset_find", dataset_find, METH_VARARGS, NULL},
                                   {"dataset_texts", dataset_texts, METH_VARARGS, NULL},
                                   {"dataset_lengths", dataset_lengths, METH_VARARGS, NULL},
                                   {"dataset_numbers", dataset_numbers, METH_VARARGS, NULL},
                                   {0}};
