/* The library's errors as exceptions, and its messages as records of `logging`. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

typedef struct message {
    struct message *next;
    collate_log_level level;
    char text[];
} message;

/* Messages wait until their call returns. Taking the GIL inside the library could deadlock with
 * a thread that holds the GIL and is releasing a tensor. */
static _Thread_local message *pending;
static PyObject *logger, *data_error;

static void queue_message(void *context, collate_log_level level, const char *text) {
    (void)context;
    size_t size = strlen(text) + 1;
    message *added = malloc(sizeof *added + size);
    if (!added)
        return;
    added->next = NULL;
    added->level = level;
    memcpy(added->text, text, size);
    message **end = &pending;
    while (*end)
        end = &(*end)->next;
    *end = added;
}

PyObject *text_to_python(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static bool log_pending(void) {
    while (pending) {
        message *first = pending;
        pending = first->next;
        const char *method = first->level == COLLATE_LOG_INFO ? "info" : "warning";
        PyObject *result = PyObject_CallMethod(logger, method, "N", text_to_python(first->text));
        free(first);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    return true;
}

static PyObject *exception_type(collate_status status) {
    switch (status) {
    case COLLATE_ERROR_ARGUMENT:
    case COLLATE_ERROR_RECORD: return PyExc_ValueError;
    case COLLATE_ERROR_NOT_FOUND: return PyExc_FileNotFoundError;
    case COLLATE_ERROR_EXISTS: return PyExc_FileExistsError;
    case COLLATE_ERROR_IO: return PyExc_OSError;
    case COLLATE_ERROR_DATA: return data_error;
    case COLLATE_ERROR_MEMORY: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
    }
}

/* A handler may itself call the library. */
bool was_interrupted(void *thread) {
    collate_cancel_set(NULL, NULL);
    PyEval_RestoreThread(thread);
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    collate_cancel_set(was_interrupted, thread);
    return has_raised;
}

bool succeeded(collate_status status, const collate_error *error) {
    if (status == COLLATE_ERROR_CANCELLED && PyErr_Occurred())
        return false;
    if (!log_pending())
        return false;
    if (status >= COLLATE_OK)
        return true;
    PyObject *text = text_to_python(error->message);
    if (text)
        PyErr_SetObject(exception_type(status), text);
    Py_XDECREF(text);
    return false;
}

bool errors_init(PyObject *module) {
    PyObject *logging = PyImport_ImportModule("logging");
    if (!logging)
        return false;
    logger = PyObject_CallMethod(logging, "getLogger", "s", "libcollate");
    Py_DECREF(logging);
    if (!logger)
        return false;
    collate_log_set(queue_message, NULL);
    data_error = PyErr_NewExceptionWithDoc(
        "libcollate.DataError", "A dataset's file is damaged or unreadable.", PyExc_OSError, NULL);
    return PyModule_AddObjectRef(module, "DataError", data_error) == 0;
}
