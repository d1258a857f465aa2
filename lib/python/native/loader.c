/* The two sources of batches: the loader and the collator. */
#include "native.h"

HANDLE_KIND(loader, collate_loader_close)
HANDLE_OPENER(loader, collate_loader_open)
HANDLE_KIND(collator, collate_collator_close)

static collate_status move_to(collate_loader *loader, int64_t epoch, int64_t step,
                              collate_error *error) {
    const collate_stats *at = collate_loader_stats(loader);
    if (at->epoch == epoch && at->step == step)
        return COLLATE_OK;
    return collate_loader_seek(loader, epoch, step, error);
}

static PyObject *loader_steps(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_loader *loader;
    long long epoch;
    if (!PyArg_ParseTuple(arguments, "O&L", as_loader, &loader, &epoch))
        return NULL;
    const collate_stats *stats = collate_loader_stats(loader);
    collate_error error;
    collate_status status = COLLATE_OK;
    if (stats->epoch != epoch)
        WITHOUT_GIL(status = collate_loader_seek(loader, epoch, 0, &error));
    return succeeded(status, &error) ? PyLong_FromLongLong(stats->steps) : NULL;
}

/* Passes the end of the epoch along with its last batch. A caller that counts batches never asks
 * for the end, and a seek over it could lose what was read ahead. */
static collate_status fetch(collate_loader *loader, int64_t epoch, int64_t step, double seconds,
                            collate_batch **batch, collate_error *error) {
    collate_status status = move_to(loader, epoch, step, error);
    if (status == COLLATE_OK)
        status = collate_loader_wait(loader, seconds, error);
    if (status == COLLATE_OK)
        status = collate_loader_next(loader, COLLATE_NO_STREAM, batch, error);
    const collate_stats *at = collate_loader_stats(loader);
    collate_batch *none;
    if (status == COLLATE_OK && at->step == at->steps)
        status = collate_loader_next(loader, COLLATE_NO_STREAM, &none, error);
    return status;
}

static PyObject *loader_fetch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_loader *loader;
    long long epoch, step;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O&LLd", as_loader, &loader, &epoch, &step, &seconds))
        return NULL;
    collate_batch *batch = NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = fetch(loader, epoch, step, seconds, &batch, &error));
    if (!succeeded(status, &error)) {
        collate_batch_release(batch);
        return NULL;
    }
    if (!batch)
        Py_RETURN_NONE;
    return batch_to_python(batch);
}

static PyObject *loader_stats(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_loader *loader;
    if (!as_loader(handle, &loader))
        return NULL;
    const collate_stats *stats = collate_loader_stats(loader);
#define COUNT(member) #member, (long long)stats->member
    return Py_BuildValue(
        "{sLsLsLsLsLsLsLsLsLsLsLsLsLsdsd}", COUNT(epoch), COUNT(step), COUNT(steps), COUNT(rank),
        COUNT(world_size), COUNT(device), COUNT(workers), COUNT(ring_bytes), COUNT(batches),
        COUNT(records), COUNT(stored_bytes), COUNT(output_bytes), COUNT(padding_bytes),
        "audio_seconds", stats->audio_seconds, "wait_seconds", stats->wait_seconds);
#undef COUNT
}

static PyObject *collator_open(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_options *options;
    if (!as_options(handle, &options))
        return NULL;
    collate_collator *collator;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_collator_open(options, &collator, &error));
    if (succeeded(status, &error))
        return handle_wrap(&collator_kind, collator);
    collate_collator_close(collator);
    return NULL;
}

static PyObject *collate(collate_collator *collator, const record_list *list) {
    collate_batch *batch;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_collator_run(collator, list->records, list->count,
                                              COLLATE_NO_STREAM, &batch, &error));
    if (succeeded(status, &error))
        return batch_to_python(batch);
    collate_batch_release(batch);
    return NULL;
}

static PyObject *collator_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_collator *collator;
    PyObject *records;
    if (!PyArg_ParseTuple(arguments, "O&O!", as_collator, &collator, &PyList_Type, &records))
        return NULL;
    record_list list;
    PyObject *batch = records_from_python(records, &list) ? collate(collator, &list) : NULL;
    records_free(&list);
    return batch;
}

PyMethodDef loader_functions[] = {{"loader_open", loader_open, METH_VARARGS, NULL},
                                  {"loader_steps", loader_steps, METH_VARARGS, NULL},
                                  {"loader_fetch", loader_fetch, METH_VARARGS, NULL},
                                  {"loader_stats", loader_stats, METH_O, NULL},
                                  {"collator_open", collator_open, METH_O, NULL},
                                  {"collator_run", collator_run, METH_VARARGS, NULL},
                                  {0}};
