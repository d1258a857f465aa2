/* The converter, and what write() shares with it: its decoder and the rules for input. Those two
 * are not in collate.h, so the extension links a copy of the rules and loads the plug-in itself. */
#include "native.h"

#include "base/dtype.h"
#include "base/input_rules.h"
#include "convert/auto_index.h"
#include "convert/plugin.h"

/* The callback runs on the thread that called, so an exception stays pending in its state. */
typedef struct {
    PyObject *report;
    PyThreadState *thread;
} reporter;

static collate_status on_event(void *context, const collate_progress *now,
                               collate_error *Py_UNUSED(error)) {
    reporter *self = context;
    PyEval_RestoreThread(self->thread);
    PyObject *result = NULL;
    if (!PyErr_Occurred() && succeeded(COLLATE_OK, NULL) && PyErr_CheckSignals() == 0)
        result = PyObject_CallFunction(self->report, "iyLLLLLd", (int)now->event, now->text,
                                       (long long)now->records, (long long)now->written,
                                       (long long)now->filtered, (long long)now->skipped,
                                       (long long)now->bytes, now->audio_seconds);
    collate_status status = result ? COLLATE_OK : COLLATE_ERROR_CANCELLED;
    Py_XDECREF(result);
    self->thread = PyEval_SaveThread();
    return status;
}

/* NULL, with an exception, if it cannot be loaded. */
static const converter_table *get_converter(void) {
    static const converter_table *converter;
    collate_error error;
    if (!converter && converter_load(&converter, &error) != COLLATE_OK)
        succeeded(error.status, &error);
    return converter;
}

static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *paths, *read_parquet;
    const char *folder;
    collate_options *options;
    reporter self;
    if (!PyArg_ParseTuple(arguments, "O!yO&OO", &PyTuple_Type, &paths, &folder, as_options,
                          &options, &self.report, &read_parquet))
        return NULL;
    const converter_table *converter = get_converter();
    if (!converter)
        return NULL;
    size_t count;
    const char **inputs = texts_from_python(paths, "y", &count);
    if (!inputs)
        return NULL;
    collate_error error;
    row_reader reader = row_reader_of(read_parquet);
    const row_reader *before = converter->lend_parquet_reader(&reader);
    self.thread = PyEval_SaveThread();
    collate_status status =
        collate_convert(inputs, count, folder, options, on_event, &self, &error);
    converter->lend_parquet_reader(before);
    PyEval_RestoreThread(self.thread);
    bool ok = !PyErr_Occurred() && succeeded(status, &error);
    PyMem_Free(inputs);
    return ok ? Py_NewRef(Py_None) : NULL;
}

collate_status open_reporting(handle_opener open, const char *path, const collate_options *options,
                              PyObject *report, void **pointer, collate_error *error) {
    reporter self = {report, PyEval_SaveThread()};
    collate_private_report_indexing(report ? on_event : NULL, &self);
    collate_cancel_set(was_interrupted, self.thread);
    collate_status status = open(path, options, pointer, error);
    collate_cancel_set(NULL, NULL);
    collate_private_report_indexing(NULL, NULL);
    PyEval_RestoreThread(self.thread);
    return status;
}

typedef struct {
    PyObject *result;
    PyThreadState *thread;
} clip_taker;

static collate_status take_clip(void *context, const collate_value *clip, int channels,
                                const clip_origin *origin, collate_error *Py_UNUSED(error)) {
    clip_taker *self = context;
    PyEval_RestoreThread(self->thread);
    self->result =
        Py_BuildValue("(NiiN)", value_to_python(clip), clip->sample_rate, channels,
                      origin ? PyBytes_FromStringAndSize((const char *)origin, sizeof *origin)
                             : Py_NewRef(Py_None));
    self->thread = PyEval_SaveThread();
    return COLLATE_OK;
}

static PyObject *load_clip(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source;
    int rate;
    int64_t number;
    collate_value given = {.name = ""};
    collate_error error;
    if (!PyArg_ParseTuple(arguments, "Oi", &source, &rate) ||
        !value_from_python(source, &given, &number))
        return NULL;
    const converter_table *converter = get_converter();
    if (!converter)
        return NULL;
    clip_taker self = {NULL, PyEval_SaveThread()};
    collate_status status = converter->load_clip(&given, rate, take_clip, &self, &error);
    PyEval_RestoreThread(self.thread);
    return status == COLLATE_OK || succeeded(status, &error) ? self.result : NULL;
}

static PyObject *name_rules(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    return Py_BuildValue("(iiN)", name_rank(name, KEY_NAMES), audio_preference(name),
                         PyBool_FromLong(name_is_in(name, CLIP_NAMES)));
}

static PyObject *nearness(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name, *audio;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &audio))
        return NULL;
    return PyLong_FromLong(rate_nearness(name, audio) - RATE_ELSEWHERE);
}

static PyObject *channels_first_shape(PyObject *Py_UNUSED(module), PyObject *source) {
    int64_t number;
    collate_value value = {.name = ""};
    if (!value_from_python(source, &value, &number))
        PyErr_Clear(); /* the writer will refuse it, with the field's name */
    else if (value.ndim == 2 && dtype_holds_samples(value.dtype) && value.shape[0] > 0 &&
             audio_time_axis(value.shape, NO_AXIS) == 1)
        return Py_BuildValue("(iN)", (int)value.shape[0],
                             PyBool_FromLong(value.shape[1] > WIDEST_FRAME));
    Py_RETURN_NONE;
}

PyMethodDef convert_functions[] = {{"convert", convert, METH_VARARGS, NULL},
                                   {"load_clip", load_clip, METH_VARARGS, NULL},
                                   {"name_rules", name_rules, METH_VARARGS, NULL},
                                   {"rate_nearness", nearness, METH_VARARGS, NULL},
                                   {"channels_first_shape", channels_first_shape, METH_O, NULL},
                                   {0}};
