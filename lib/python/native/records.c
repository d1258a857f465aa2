/* Python records as collate_record, without copying their arrays.
 *
 * A value is a str, bool, int, float, NumPy array or DLPack capsule, or one of these paired with
 * a sample rate. The package has made arrays dense. They come by NumPy's array interface, because
 * the buffer protocol is not in the limited API of Python 3.10. */
#include "native.h"

#include <string.h>

/* What __array_struct__ points to, from NumPy's "The array interface protocol". */
typedef struct array_interface {
    int two, ndim;
    char kind;
    int item_size, flags;
    Py_intptr_t *shape, *strides;
    void *data;
} array_interface;

enum { ARRAY_DENSE = 0x1, ARRAY_NATIVE_ORDER = 0x200 };

/* To NumPy bfloat16 is opaque, 'V'; the package lets no other opaque type through. */
static const char kinds[COLLATE_TEXT] = {
    [COLLATE_BOOL] = 'b',    [COLLATE_INT8] = 'i',    [COLLATE_INT16] = 'i',
    [COLLATE_INT32] = 'i',   [COLLATE_INT64] = 'i',   [COLLATE_UINT8] = 'u',
    [COLLATE_UINT16] = 'u',  [COLLATE_UINT32] = 'u',  [COLLATE_UINT64] = 'u',
    [COLLATE_FLOAT16] = 'f', [COLLATE_FLOAT32] = 'f', [COLLATE_FLOAT64] = 'f',
    [COLLATE_BFLOAT16] = 'V'};

static bool borrow_interface(const array_interface *array, collate_value *value) {
    int wanted = ARRAY_DENSE | ARRAY_NATIVE_ORDER;
    if ((array->flags & wanted) != wanted || array->ndim >= COLLATE_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError,
                     "field \"%s\": expected a dense array of at most %d "
                     "dimensions",
                     value->name, COLLATE_MAX_DIMS - 1);
        return false;
    }
    value->ndim = array->ndim;
    for (int axis = 0; axis < array->ndim; axis++)
        value->shape[axis] = array->shape[axis];
    value->data = array->data;
    for (value->dtype = 0; value->dtype < COLLATE_TEXT; value->dtype++)
        if (kinds[value->dtype] == array->kind &&
            collate_dtype_size(value->dtype) == (size_t)array->item_size)
            return true;
    PyErr_Format(PyExc_TypeError,
                 "field \"%s\": expected an array of booleans, integers or real "
                 "numbers of 16 to 64 bits",
                 value->name);
    return false;
}

static bool borrow_array(PyObject *array, collate_value *value) {
    PyObject *capsule = PyObject_GetAttrString(array, "__array_struct__");
    const array_interface *interface = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    bool ok = interface && borrow_interface(interface, value);
    Py_XDECREF(capsule);
    return ok;
}

static const char *borrow_text(PyObject *text, const char *what) {
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
    if (!bytes || strlen(bytes) == (size_t)size)
        return bytes;
    PyErr_Format(PyExc_ValueError, "%s %R holds a zero character", what, text);
    return NULL;
}

static bool store_integer(PyObject *source, collate_value *value, int64_t *number) {
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(source, &overflow);
    value->dtype = PyBool_Check(source) ? COLLATE_BOOL : COLLATE_INT64;
    if (value->dtype == COLLATE_BOOL)
        memset(number, source == Py_True, sizeof *number);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "field \"%s\": %S does not fit int64", value->name, source);
    return !overflow;
}

bool value_from_python(PyObject *source, collate_value *value, int64_t *number) {
    if (PyTuple_Check(source) && !PyArg_ParseTuple(source, "Oi", &source, &value->sample_rate))
        return false;
    value->data = number;
    if (PyLong_Check(source))
        return store_integer(source, value, number);
    if (PyFloat_Check(source)) {
        double real = PyFloat_AsDouble(source);
        memcpy(number, &real, sizeof real);
        value->dtype = COLLATE_FLOAT64;
        return true;
    }
    if (PyUnicode_Check(source)) {
        value->dtype = COLLATE_TEXT;
        value->data = borrow_text(source, "the text");
        return value->data != NULL;
    }
    return (PyCapsule_CheckExact(source) ? dlpack_borrow : borrow_array)(source, value);
}

static bool borrow_record(PyObject *key, PyObject *fields, collate_record *record,
                          collate_value *values, int64_t *numbers) {
    if (key != Py_None && !(record->key = borrow_text(key, "the key")))
        return false;
    record->values = values;
    PyObject *name, *source;
    for (Py_ssize_t at = 0; PyDict_Next(fields, &at, &name, &source); record->value_count++) {
        collate_value *value = &values[record->value_count];
        value->name = borrow_text(name, "the field name");
        if (!value->name || !value_from_python(source, value, &numbers[record->value_count]))
            return false;
    }
    return true;
}

static bool unpack(PyObject *source, size_t position, PyObject **key, PyObject **fields) {
    return PyArg_Parse(PyList_GetItem(source, (Py_ssize_t)position), "(OO!)", key, &PyDict_Type,
                       fields);
}

bool records_from_python(PyObject *source, record_list *list) {
    *list = (record_list){.count = (size_t)PyList_Size(source)};
    PyObject *key, *fields;
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!unpack(source, i, &key, &fields))
            return false;
        total += (size_t)PyDict_Size(fields);
    }
    list->records = PyMem_Calloc(list->count, sizeof *list->records);
    list->values = PyMem_Calloc(total, sizeof *list->values);
    list->numbers = PyMem_Calloc(total, sizeof *list->numbers);
    if (!list->records || !list->values || !list->numbers) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0, used = 0; i < list->count; used += list->records[i++].value_count)
        if (!unpack(source, i, &key, &fields) ||
            !borrow_record(key, fields, &list->records[i], list->values + used,
                           list->numbers + used))
            return false;
    return true;
}

void records_free(record_list *list) {
    PyMem_Free(list->records);
    PyMem_Free(list->values);
    PyMem_Free(list->numbers);
}
