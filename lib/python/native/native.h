/* libcollate._native: collate.h for the Python package, on the limited API.
 *
 * Handles are capsules. The package keeps the calls on one handle from overlapping. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "collate.h"
#include "convert/row_reader.h"

/* ---- errors.c */

bool errors_init(PyObject *module);
/* Ends a call to the library: logs its messages, and raises its error if it failed. */
bool succeeded(collate_status status, const collate_error *error);
/* Text from the library, which may quote a path that is not UTF-8. */
PyObject *text_to_python(const char *text);

/* ---- handle.c */

typedef struct handle_kind {
    const char *name;
    void (*close)(void *pointer);
} handle_kind;

/* Takes over `pointer`, and closes it on failure. */
PyObject *handle_wrap(const handle_kind *kind, void *pointer);
PyObject *handle_close(PyObject *module, PyObject *handle);

/* Defines NAME_kind, and as_NAME for the "O&" of PyArg_ParseTuple. */
#define HANDLE_KIND(name, closer)                                                                  \
    static void close_##name(void *pointer) {                                                      \
        closer(pointer);                                                                           \
    }                                                                                              \
    static const handle_kind name##_kind = {"libcollate." #name, close_##name};                    \
    static int as_##name(PyObject *handle, void *into) {                                           \
        return handle_unwrap(&name##_kind, handle, into);                                          \
    }
int handle_unwrap(const handle_kind *kind, PyObject *handle, void **into);

typedef collate_status (*handle_opener)(const char *path, const collate_options *options,
                                        void **pointer, collate_error *error);
PyObject *handle_open(const handle_kind *kind, handle_opener open, PyObject *arguments);

/* Defines the Python function NAME_open(path, options). */
#define HANDLE_OPENER(name, opener)                                                                \
    static collate_status open_##name(const char *path, const collate_options *options,            \
                                      void **pointer, collate_error *error) {                      \
        collate_##name *opened;                                                                    \
        collate_status status = opener(path, options, &opened, error);                             \
        *pointer = opened;                                                                         \
        return status;                                                                             \
    }                                                                                              \
    static PyObject *name##_open(PyObject *Py_UNUSED(module), PyObject *arguments) {               \
        return handle_open(&name##_kind, open_##name, arguments);                                  \
    }

/* Runs a statement that touches no Python object while other threads run. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

/* The same for a call that can wait for a server. Python's signal handlers run meanwhile, and an
 * exception of theirs ends the call. */
#define INTERRUPTIBLY(statement)                                                                   \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        collate_cancel_set(was_interrupted, thread);                                               \
        statement;                                                                                 \
        collate_cancel_set(NULL, NULL);                                                            \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)
bool was_interrupted(void *thread);

/* Takes over `item`, which is NULL if making it failed. On failure `*list` is dropped. */
void list_append(PyObject **list, PyObject *item);
PyObject *texts_to_python(const char *const *texts, size_t count);
/* Borrows the items of a tuple by the `format` of PyArg_Parse, "s" or "y". NULL on failure; the
 * caller frees the array with PyMem_Free. */
const char **texts_from_python(PyObject *tuple, const char *format, size_t *count);
PyObject *shape_to_python(const int64_t *shape, int ndim);
int64_t shape_elements(const int64_t *shape, int ndim);

/* ---- options.c */

int as_options(PyObject *handle, void *into);
extern PyMethodDef options_functions[];

/* ---- tensor.c */

bool tensor_init(PyObject *module);
/* Releases `batch`, and returns a dict of its tensors and lists of text. */
PyObject *batch_to_python(collate_batch *batch);

/* ---- dlpack.c */

/* A capsule that keeps `tensor` alive or, with `copy`, holds its values in host memory. */
PyObject *dlpack_export(const collate_tensor *tensor, collate_dtype as, bool versioned, bool copy);
/* Borrows a dense host tensor from an unversioned capsule, which keeps owning it. */
bool dlpack_borrow(PyObject *capsule, collate_value *value);

/* ---- records.c */

/* Python records as the library takes them, valid while their source is left alone. */
typedef struct record_list {
    collate_record *records;
    size_t count;
    collate_value *values;
    int64_t *numbers; /* the storage of each value that is a Python number */
} record_list;

/* From a list of (key, dict of values). Call records_free whether or not it succeeds. */
bool records_from_python(PyObject *source, record_list *list);
void records_free(record_list *list);

/* One such value, whose name is set. `number` is the storage for a Python number. */
bool value_from_python(PyObject *source, collate_value *value, int64_t *number);

/* ---- row_reader.c */

/* Borrows the function. */
row_reader row_reader_of(PyObject *function);

/* ---- loader.c, dataset.c, writer.c, convert.c, group.c */

PyObject *field_to_python(const collate_field *field);
/* A copy: its name, dtype, shape and data. */
PyObject *value_to_python(const collate_value *value);
/* Opens without the GIL. `report`, which may be NULL, is told if an index has to be made. */
collate_status open_reporting(handle_opener open, const char *path, const collate_options *options,
                              PyObject *report, void **pointer, collate_error *error);

extern PyMethodDef loader_functions[], dataset_functions[], writer_functions[], convert_functions[],
    group_functions[];
