/* Tensor: one array of a batch, which any DLPack consumer can take. */
#include "native.h"

#include "dlpack.h"

typedef struct tensor_object {
    PyObject ob_base;
    const collate_tensor *tensor; /* retained */
    collate_dtype dtype;          /* what consumers are told */
} tensor_object;

static PyObject *tensor_type;

static const collate_tensor *tensor_of(PyObject *self) {
    return ((tensor_object *)self)->tensor;
}

static PyObject *tensor_wrap(const collate_tensor *tensor, collate_dtype dtype) {
    tensor_object *self = (tensor_object *)PyType_GenericAlloc((PyTypeObject *)tensor_type, 0);
    if (!self)
        return NULL;
    collate_tensor_retain(tensor);
    self->tensor = tensor;
    self->dtype = dtype;
    return (PyObject *)self;
}

static void tensor_dealloc(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    collate_tensor_release(tensor_of(self));
    PyObject_Free(self);
    Py_DECREF(type);
}

PyObject *batch_to_python(collate_batch *batch) {
    PyObject *fields = PyDict_New();
    const collate_tensor *tensor;
    for (size_t i = 0; fields && (tensor = collate_batch_at(batch, i)); i++) {
        PyObject *value = tensor->dtype == COLLATE_TEXT
                              ? texts_to_python(tensor->data, (size_t)tensor->shape[0])
                              : tensor_wrap(tensor, tensor->dtype);
        PyObject *name = value ? text_to_python(tensor->name) : NULL;
        if (!name || PyDict_SetItem(fields, name, value) < 0)
            Py_CLEAR(fields);
        Py_XDECREF(name);
        Py_XDECREF(value);
    }
    collate_batch_release(batch);
    return fields;
}

/* DLPack's 1 and 2 are also CUDA's handles of the legacy and the per-thread default stream, and
 * its -1 is COLLATE_NO_STREAM. */
static bool use_stream(const collate_tensor *tensor, PyObject *stream) {
    if (tensor->device == COLLATE_CPU)
        return true;
    void *handle = stream == Py_None ? (void *)1 : PyLong_AsVoidPtr(stream);
    if (PyErr_Occurred())
        return false;
    if (handle == COLLATE_NO_STREAM)
        return true;
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_tensor_use_stream(tensor, handle, &error));
    return succeeded(status, &error);
}

/* Leaves the outputs as they are for None. */
static bool parse_pair(PyObject *pair, int *first, int *second) {
    return pair == Py_None || PyArg_Parse(pair, "(ii)", first, second);
}

static PyObject *tensor_dlpack(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None, *max_version = Py_None, *dl_device = Py_None, *copy = Py_None;
    const collate_tensor *tensor = tensor_of(self);
    bool on_gpu = tensor->device != COLLATE_CPU;
    int major = 0, minor = 0;
    int type = on_gpu ? DL_CUDA : DL_CPU, id = on_gpu ? tensor->device : 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__", names, &stream,
                                     &max_version, &dl_device, &copy) ||
        !parse_pair(max_version, &major, &minor) || !parse_pair(dl_device, &type, &id))
        return NULL;

    bool in_place = on_gpu ? type == DL_CUDA && id == tensor->device : type == DL_CPU;
    bool copies = copy == Py_True || !in_place;
    if (copies && (type != DL_CPU || copy == Py_False))
        return PyErr_Format(PyExc_BufferError,
                            "\"%s\" can be shared on its own device, or copied to the CPU",
                            tensor->name);
    if (!copies && !use_stream(tensor, stream))
        return NULL;
    return dlpack_export(tensor, ((tensor_object *)self)->dtype, major >= 1, copies);
}

static PyObject *tensor_dlpack_device(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    int device = tensor_of(self)->device;
    if (device == COLLATE_CPU)
        return Py_BuildValue("(ii)", DL_CPU, 0);
    return Py_BuildValue("(ii)", DL_CUDA, device);
}

static PyObject *tensor_use_stream(PyObject *self, PyObject *stream) {
    return use_stream(tensor_of(self), stream) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *tensor_host_bytes(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const collate_tensor *tensor = tensor_of(self);
    if (!tensor->host)
        Py_RETURN_NONE;
    int64_t count = shape_elements(tensor->shape, tensor->ndim);
    return PyByteArray_FromStringAndSize(
        tensor->host, (Py_ssize_t)count * (Py_ssize_t)collate_dtype_size(tensor->dtype));
}

static PyObject *tensor_bfloat16_bits(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    if (tensor_of(self)->dtype != COLLATE_BFLOAT16)
        return PyErr_Format(PyExc_TypeError, "\"%s\" is not bfloat16", tensor_of(self)->name);
    return tensor_wrap(tensor_of(self), COLLATE_UINT16);
}

static PyObject *tensor_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return shape_to_python(tensor_of(self)->shape, tensor_of(self)->ndim);
}

static PyObject *tensor_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(collate_dtype_name(((tensor_object *)self)->dtype));
}

static PyObject *tensor_device(PyObject *self, void *Py_UNUSED(closure)) {
    int device = tensor_of(self)->device;
    return device == COLLATE_CPU ? PyUnicode_FromString("cpu")
                                 : PyUnicode_FromFormat("cuda:%d", device);
}

static PyObject *tensor_repr(PyObject *self) {
    PyObject *shape = tensor_shape(self, NULL);
    PyObject *device = shape ? tensor_device(self, NULL) : NULL;
    const char *dtype = collate_dtype_name(((tensor_object *)self)->dtype);
    PyObject *text =
        device ? PyUnicode_FromFormat("<DLPack tensor %s %R on %U>", dtype, shape, device) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(device);
    return text;
}

static PyMethodDef methods[] = {
    {"__dlpack__", (PyCFunction)(void (*)(void))tensor_dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS, NULL},
    {"_use_stream", tensor_use_stream, METH_O, NULL},
    {"_host_bytes", tensor_host_bytes, METH_NOARGS, NULL},
    {"_bfloat16_bits", tensor_bfloat16_bits, METH_NOARGS, NULL},
    {0}};

static PyGetSetDef attributes[] = {{.name = "shape", .get = tensor_shape},
                                   {.name = "dtype", .get = tensor_dtype},
                                   {.name = "device", .get = tensor_device},
                                   {0}};

bool tensor_init(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_doc, "An array of a batch, for any from_dlpack()."},
                                  {Py_tp_dealloc, tensor_dealloc},
                                  {Py_tp_repr, tensor_repr},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec spec = {.name = "libcollate._native.Tensor",
                               .basicsize = sizeof(tensor_object),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               .slots = slots};
    tensor_type = PyType_FromSpec(&spec);
    return PyModule_AddObjectRef(module, "Tensor", tensor_type) == 0;
}
