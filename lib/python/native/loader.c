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
    long long epoch, step;
    if (!PyArg_ParseTuple(arguments, "O&LL", as_loader, &loader, &epoch, &step))
        return NULL;
    collate_error error;
    collate_status status;
    /* Even to the same place, where it reads a batch that failed again. */
    WITHOUT_GIL(status = collate_loader_seek(loader, epoch, step, &error));
    return succeeded(status, &error) ? PyLong_FromLongLong(collate_loader_stats(loader)->steps)
                                     : NULL;
}

static PyObject *loader_state(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_loader *loader;
    long long epoch, step;
    if (!PyArg_ParseTuple(arguments, "O&LL", as_loader, &loader, &epoch, &step))
        return NULL;
    collate_error error;
    collate_status status;
    char *state = NULL;
    WITHOUT_GIL(status = move_to(loader, epoch, step, &error));
    if (status == COLLATE_OK)
        status = collate_loader_state(loader, &state, &error);
    PyObject *text = succeeded(status, &error) ? text_to_python(state) : NULL;
    free(state);
    return text;
}

static PyObject *loader_restore(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_loader *loader;
    const char *state;
    if (!PyArg_ParseTuple(arguments, "O&s", as_loader, &loader, &state))
        return NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_loader_restore(loader, state, &error));
    if (!succeeded(status, &error))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *loader_set_batches(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_loader *loader;
    long long epoch;
    const void *records, *sizes;
    Py_ssize_t record_bytes, size_bytes;
    if (!PyArg_ParseTuple(arguments, "O&Ly#y#", as_loader, &loader, &epoch, &records, &record_bytes,
                          &sizes, &size_bytes))
        return NULL;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_loader_set_batches(loader, epoch, records, sizes,
                                                    (size_t)size_bytes / sizeof(int64_t), &error));
    return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *bucket_shapes(const collate_loader *loader, size_t bucket) {
    PyObject *list = PyList_New(0);
    const collate_tensor *array;
    for (size_t i = 0; list && (array = collate_loader_shape(loader, bucket, i)); i++)
        list_append(&list,
                    Py_BuildValue("(sN)", array->name, shape_to_python(array->shape, array->ndim)));
    return list;
}

static PyObject *loader_shapes(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_loader *loader;
    if (!as_loader(handle, &loader))
        return NULL;
    PyObject *list = PyList_New(0);
    for (size_t bucket = 0; list && collate_loader_shape(loader, bucket, 0); bucket++)
        list_append(&list, bucket_shapes(loader, bucket));
    return list;
}

static PyObject *loader_fields(PyObject *Py_UNUSED(module), PyObject *handle) {
    collate_loader *loader;
    if (!as_loader(handle, &loader))
        return NULL;
    PyObject *list = PyList_New(0);
    const collate_field *field;
    for (size_t i = 0; list && (field = collate_loader_field(loader, i)); i++)
        list_append(&list, field_to_python(field));
    return list;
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
    return Py_BuildValue("{sLsLsLsL sLsLsLsL sLsLsLsL sLsLsLsL sLsLsLsLsL sdsdsd sO}", COUNT(epoch),
                         COUNT(step), COUNT(steps), COUNT(rank), COUNT(world_size), COUNT(device),
                         COUNT(workers), COUNT(ring_bytes), COUNT(batches), COUNT(records),
                         COUNT(stored_bytes), COUNT(output_bytes), COUNT(padding_bytes),
                         COUNT(too_short), COUNT(too_long), COUNT(read_bytes), COUNT(copied_bytes),
                         COUNT(resident_hits), COUNT(skipped), COUNT(resident_bytes),
                         COUNT(not_chosen), "audio_seconds", stats->audio_seconds, "wait_seconds",
                         stats->wait_seconds, "resident_hit_rate", stats->resident_hit_rate,
                         "resident_done", stats->resident_done ? Py_True : Py_False);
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
                                  {"loader_state", loader_state, METH_VARARGS, NULL},
                                  {"loader_restore", loader_restore, METH_VARARGS, NULL},
                                  {"loader_set_batches", loader_set_batches, METH_VARARGS, NULL},
                                  {"loader_shapes", loader_shapes, METH_O, NULL},
                                  {"loader_fields", loader_fields, METH_O, NULL},
                                  {"loader_fetch", loader_fetch, METH_VARARGS, NULL},
                                  {"loader_stats", loader_stats, METH_O, NULL},
                                  {"collator_open", collator_open, METH_O, NULL},
                                  {"collator_run", collator_run, METH_VARARGS, NULL},
                                  {0}};
