/* Groups, as far as libcollate.distributed needs them: PyTorch runs its collectives. */
#include "native.h"

#include <stdio.h>
#include <string.h>

#include "group/roll.h"

HANDLE_KIND(group, collate_group_close)
HANDLE_KIND(loader, collate_loader_close)

/* The library calls the store on the thread that opens the group, so that thread's state can be
 * taken up again, and an exception stays pending in it. */
typedef struct {
    PyObject *set, *get;
    PyThreadState *thread;
} python_store;

static collate_status store_set(void *context, const char *key, const void *value, size_t size,
                                collate_error *Py_UNUSED(error)) {
    python_store *store = context;
    PyEval_RestoreThread(store->thread);
    PyObject *result = PyErr_Occurred()
                           ? NULL
                           : PyObject_CallFunction(store->set, "sy#", key, value, (Py_ssize_t)size);
    collate_status status = result ? COLLATE_OK : COLLATE_ERROR_IO;
    Py_XDECREF(result);
    store->thread = PyEval_SaveThread();
    return status;
}

static collate_status take_value(PyObject *found, const char *key, void *value, size_t size) {
    char *bytes;
    Py_ssize_t length;
    if (found == Py_None)
        return COLLATE_TIMEOUT;
    if (!found || PyBytes_AsStringAndSize(found, &bytes, &length) < 0)
        return COLLATE_ERROR_IO;
    if ((size_t)length != size) {
        PyErr_Format(PyExc_RuntimeError, "the store's key %s has %zd bytes, not %zu", key, length,
                     size);
        return COLLATE_ERROR_IO;
    }
    memcpy(value, bytes, size);
    return COLLATE_OK;
}

static collate_status store_get(void *context, const char *key, void *value, size_t size,
                                collate_error *Py_UNUSED(error)) {
    python_store *store = context;
    PyEval_RestoreThread(store->thread);
    PyObject *found = PyErr_Occurred() ? NULL : PyObject_CallFunction(store->get, "s", key);
    collate_status status = take_value(found, key, value, size);
    Py_XDECREF(found);
    store->thread = PyEval_SaveThread();
    return status;
}

static PyObject *wrap_group(collate_group *group, collate_status status, collate_error *error) {
    if (!PyErr_Occurred() && succeeded(status, error))
        return handle_wrap(&group_kind, group);
    collate_group_close(group);
    return NULL;
}

static PyObject *group_open(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_options *options;
    python_store python;
    if (!PyArg_ParseTuple(arguments, "O&OO", as_options, &options, &python.set, &python.get))
        return NULL;
    collate_group *group;
    collate_error error;
    python.thread = PyEval_SaveThread();
    collate_status status = collate_group_open(
        options, &(collate_store){store_set, store_get, &python}, &group, &error);
    PyEval_RestoreThread(python.thread);
    return wrap_group(group, status, &error);
}

static PyObject *group_detect(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_options *options;
    if (!as_options(handle, &options))
        return NULL;
    collate_group *group;
    collate_error error;
    collate_status status = collate_group_detect(options, &group, &error);
    return wrap_group(group, status, &error);
}

static PyObject *group_place(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_group *group;
    if (!as_group(handle, &group))
        return NULL;
    const collate_member *me = collate_group_member(group);
#define MEMBER(name) #name, me->name
    return Py_BuildValue("{sisisisisisisisissssszsi}", MEMBER(rank), MEMBER(world_size),
                         MEMBER(local_rank), MEMBER(local_size), MEMBER(node), MEMBER(node_count),
                         MEMBER(device), MEMBER(gpu_count), MEMBER(launcher), MEMBER(job),
                         MEMBER(master_addr), MEMBER(master_port));
#undef MEMBER
}

static PyObject *group_seed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_group *group;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O&K", as_group, &group, &seed))
        return NULL;
    return PyLong_FromUnsignedLongLong(collate_group_seed(group, seed));
}

static PyObject *group_nccl_comm(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_group *group;
    return as_group(handle, &group) ? PyLong_FromVoidPtr(collate_group_nccl_comm(group)) : NULL;
}

static PyObject *group_finish(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_group *group;
    if (!as_group(handle, &group))
        return NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_group_finish(group, &error));
    if (!succeeded(status, &error))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *loader_reading_of(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_loader *loader;
    if (!as_loader(handle, &loader))
        return NULL;
    const collate_stats *stats = collate_loader_stats(loader);
    loader_reading own = {collate_loader_fingerprint(loader), stats->epoch, stats->step};
    return PyBytes_FromStringAndSize((const char *)&own, sizeof own);
}

static PyObject *rank_entry_of(PyObject *Py_UNUSED(module), PyObject *arguments) {
    rank_entry own = {0};
    const char *host, *gpu;
    if (!PyArg_ParseTuple(arguments, "sis", &host, &own.device, &gpu))
        return NULL;
    snprintf(own.host, sizeof own.host, "%s", host);
    snprintf(own.gpu.name, sizeof own.gpu.name, "%s", gpu);
    return PyBytes_FromStringAndSize((const char *)&own, sizeof own);
}

/* Borrows a list of what the two above gave on each rank. The caller frees the result. */
static collate_bytes *borrow_parts(PyObject *list, size_t size, int *count) {
    *count = (int)PyList_Size(list);
    collate_bytes *parts = *count > 0 ? PyMem_Calloc((size_t)*count, sizeof *parts) : NULL;
    for (int i = 0; parts && i < *count; i++) {
        PyObject *part = PyList_GetItem(list, i);
        if (!PyBytes_Check(part) || (size_t)PyBytes_Size(part) != size) {
            PyErr_Format(PyExc_RuntimeError, "rank %d has another version of libcollate", i);
            PyMem_Free(parts);
            return NULL;
        }
        parts[i] = (collate_bytes){PyBytes_AsString(part), size};
    }
    if (!parts && !PyErr_Occurred())
        PyErr_NoMemory();
    return parts;
}

static PyObject *compare_readings(PyObject *Py_UNUSED(module), PyObject *list) {
    int count;
    collate_error error;
    collate_bytes *parts = borrow_parts(list, sizeof(loader_reading), &count);
    bool ok = parts && succeeded(roll_compare(parts, count, &error), &error);
    PyMem_Free(parts);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe_ranks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *list, *result = NULL;
    collate_member me = {.local_rank = -1, .local_size = -1, .node = -1, .node_count = -1};
    if (!PyArg_ParseTuple(arguments, "Oiss", &list, &me.rank, &me.launcher, &me.engine))
        return NULL;
    collate_error error;
    buffer text = {0};
    collate_bytes *ranks = borrow_parts(list, sizeof(rank_entry), &me.world_size);
    if (ranks && succeeded(roll_describe(ranks, &me, &text, &error), &error)) {
        roll_count(ranks, &me);
#define MEMBER(name) #name, me.name
        result = Py_BuildValue("(N{sisisisi})", text_to_python(text.data), MEMBER(local_rank),
                               MEMBER(local_size), MEMBER(node), MEMBER(node_count));
#undef MEMBER
    }
    buffer_free(&text);
    PyMem_Free(ranks);
    return result;
}

PyMethodDef group_functions[] = {{"group_open", group_open, METH_VARARGS, NULL},
                                 {"group_detect", group_detect, METH_O, NULL},
                                 {"group_place", group_place, METH_O, NULL},
                                 {"group_seed", group_seed, METH_VARARGS, NULL},
                                 {"group_nccl_comm", group_nccl_comm, METH_O, NULL},
                                 {"group_finish", group_finish, METH_O, NULL},
                                 {"loader_reading", loader_reading_of, METH_O, NULL},
                                 {"rank_entry", rank_entry_of, METH_VARARGS, NULL},
                                 {"compare_readings", compare_readings, METH_O, NULL},
                                 {"describe_ranks", describe_ranks, METH_VARARGS, NULL},
                                 {0}};
