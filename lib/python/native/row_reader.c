/* A Python function as the converter's row_reader. It takes a path, a row and a column, and gives
 * [(None, values)], or None past the last row. */
#include "native.h"

#include "base/error.h"

typedef struct {
    collate_record record;
    record_list list;
    PyObject *source;
} lent_row;

static void free_row(lent_row *row) {
    records_free(&row->list);
    Py_XDECREF(row->source);
    PyMem_Free(row);
}

/* Ctrl-C stays pending, for convert() to raise. Only the caller's thread can get one. */
static collate_status take_exception(collate_error *error) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return FAIL(error, COLLATE_ERROR_CANCELLED, "it was interrupted");
    collate_status status =
        PyErr_ExceptionMatches(PyExc_MemoryError) ? COLLATE_ERROR_MEMORY : COLLATE_ERROR_DATA;
    PyObject *type, *value, *trace;
    PyErr_Fetch(&type, &value, &trace);
    PyObject *text = value ? PyObject_Str(value) : NULL;
    const char *reason = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    error_set(error, status, "%s", reason && *reason ? reason : "pyarrow cannot read it");
    PyErr_Clear();
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(trace);
    return status;
}

static collate_status read_row(void *function, const char *path, int64_t position,
                               const char *column, collate_record **record, collate_error *error) {
    PyGILState_STATE state = PyGILState_Ensure();
    collate_status status = COLLATE_OK;
    lent_row *row = PyMem_Calloc(1, sizeof *row);
    if (row)
        row->source = PyObject_CallFunction(function, "yLz", path, (long long)position, column);
    if (!row)
        status = FAIL_MEMORY(error);
    else if (row->source == Py_None)
        status = COLLATE_END;
    else if (!row->source || !records_from_python(row->source, &row->list))
        status = take_exception(error);
    if (status == COLLATE_OK) {
        row->record = *row->list.records;
        *record = &row->record;
    } else if (row) {
        free_row(row);
    }
    PyGILState_Release(state);
    return status;
}

static void release_row(collate_record *record) {
    PyGILState_STATE state = PyGILState_Ensure();
    free_row((lent_row *)record);
    PyGILState_Release(state);
}

row_reader row_reader_of(PyObject *function) {
    return (row_reader){function, read_row, release_row};
}
