/* Tensors to and from DLPack capsules. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

#include "dlpack.h"

#define OLD_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"
#define COPY_ALIGNMENT 256

static const uint8_t type_codes[COLLATE_TEXT] = {
    [COLLATE_BOOL] = DL_BOOL,      [COLLATE_INT8] = DL_INT,      [COLLATE_INT16] = DL_INT,
    [COLLATE_INT32] = DL_INT,      [COLLATE_INT64] = DL_INT,     [COLLATE_UINT8] = DL_UINT,
    [COLLATE_UINT16] = DL_UINT,    [COLLATE_UINT32] = DL_UINT,   [COLLATE_UINT64] = DL_UINT,
    [COLLATE_FLOAT16] = DL_FLOAT,  [COLLATE_FLOAT32] = DL_FLOAT, [COLLATE_FLOAT64] = DL_FLOAT,
    [COLLATE_BFLOAT16] = DL_BFLOAT};

/* What a consumer holds. Its deleter can run on any thread and after the interpreter has ended,
 * so nothing here belongs to Python. */
typedef struct loan {
    union {
        dl_managed old;
        dl_versioned versioned;
    };
    const collate_tensor *retained;
    void *copy;
    int64_t shape[COLLATE_MAX_DIMS], strides[COLLATE_MAX_DIMS];
} loan;

static void loan_end(loan *ended) {
    collate_tensor_release(ended->retained);
    free(ended->copy);
    free(ended);
}

static void delete_old(dl_managed *self) {
    loan_end(self->context);
}

static void delete_versioned(dl_versioned *self) {
    loan_end(self->context);
}

/* A consumer renames the capsule when it takes over the loan. */
static void drop_unless_consumed(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, OLD_NAME) || PyCapsule_IsValid(capsule, VERSIONED_NAME))
        loan_end(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static bool copy_to_host(const collate_tensor *tensor, void **copy) {
    int64_t count = shape_elements(tensor->shape, tensor->ndim);
    size_t bytes = (size_t)count * collate_dtype_size(tensor->dtype);
    *copy = aligned_alloc(COPY_ALIGNMENT, (bytes / COPY_ALIGNMENT + 1) * COPY_ALIGNMENT);
    if (!*copy) {
        PyErr_NoMemory();
        return false;
    }
    collate_error error;
    collate_status status;
    WITHOUT_GIL(status = collate_tensor_read(tensor, 0, count, *copy, &error));
    return succeeded(status, &error);
}

static dl_tensor describe(loan *lent, const collate_tensor *tensor, collate_dtype as) {
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        lent->shape[axis] = tensor->shape[axis];
        lent->strides[axis] = stride;
        stride *= tensor->shape[axis] ? tensor->shape[axis] : 1;
    }
    bool on_host = lent->copy || tensor->device == COLLATE_CPU;
    return (dl_tensor){.data = lent->copy ? lent->copy : tensor->data,
                       .device_type = on_host ? DL_CPU : DL_CUDA,
                       .device_id = on_host ? 0 : tensor->device,
                       .ndim = tensor->ndim,
                       .code = type_codes[as],
                       .bits = (uint8_t)(8 * collate_dtype_size(as)),
                       .lanes = 1,
                       .shape = lent->shape,
                       .strides = lent->strides};
}

PyObject *dlpack_export(const collate_tensor *tensor, collate_dtype as, bool versioned, bool copy) {
    loan *lent = calloc(1, sizeof *lent);
    if (!lent)
        return PyErr_NoMemory();
    if (!copy) {
        collate_tensor_retain(tensor);
        lent->retained = tensor;
    } else if (!copy_to_host(tensor, &lent->copy)) {
        loan_end(lent);
        return NULL;
    }
    dl_tensor view = describe(lent, tensor, as);
    if (versioned)
        lent->versioned = (dl_versioned){.major = 1,
                                         .context = lent,
                                         .deleter = delete_versioned,
                                         .flags = copy ? DL_FLAG_IS_COPIED : 0,
                                         .tensor = view};
    else
        lent->old = (dl_managed){.tensor = view, .context = lent, .deleter = delete_old};
    PyObject *capsule =
        PyCapsule_New(lent, versioned ? VERSIONED_NAME : OLD_NAME, drop_unless_consumed);
    if (!capsule)
        loan_end(lent);
    return capsule;
}

static bool is_dense(const dl_tensor *tensor) {
    int64_t stride = 1;
    bool dense = true;
    for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; axis--) {
        dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == stride;
        stride *= tensor->shape[axis];
    }
    return dense || stride == 0;
}

bool dlpack_borrow(PyObject *capsule, collate_value *value) {
    const dl_managed *managed = PyCapsule_GetPointer(capsule, OLD_NAME);
    if (!managed)
        return false;
    const dl_tensor *tensor = &managed->tensor;
    bool on_host = tensor->device_type == DL_CPU || tensor->device_type == DL_CUDA_HOST;
    if (!on_host || !is_dense(tensor) || tensor->ndim >= COLLATE_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError,
                     "field \"%s\": expected a dense host tensor of at most %d "
                     "dimensions",
                     value->name, COLLATE_MAX_DIMS - 1);
        return false;
    }
    value->ndim = tensor->ndim;
    for (int axis = 0; axis < tensor->ndim; axis++)
        value->shape[axis] = tensor->shape[axis];
    value->data = tensor->data ? (const char *)tensor->data + tensor->byte_offset : "";
    for (value->dtype = 0; value->dtype < COLLATE_TEXT; value->dtype++)
        if (type_codes[value->dtype] == tensor->code && tensor->lanes == 1 &&
            8 * collate_dtype_size(value->dtype) == tensor->bits)
            return true;
    PyErr_Format(PyExc_TypeError,
                 "field \"%s\": expected a tensor of booleans, integers or real "
                 "numbers of 16 to 64 bits",
                 value->name);
    return false;
}
