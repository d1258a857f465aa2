#include "convert/strided.h"

#include <string.h>

#include "base/dtype.h"
#include "base/size.h"

void strided_row_major(int ndim, const int64_t *shape, int64_t element_bytes, int64_t *strides) {
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = element_bytes;
        element_bytes = size_mul(element_bytes, shape[axis]);
    }
}

static bool is_row_major(const collate_value *value, const int64_t *strides) {
    int64_t dense[COLLATE_MAX_DIMS];
    strided_row_major(value->ndim, value->shape, dtype_size(value->dtype), dense);
    for (int axis = 0; axis < value->ndim; axis++)
        if (value->shape[axis] > 1 && strides[axis] != dense[axis])
            return false;
    return true;
}

/* Inlined with a constant size, so that each element is one load and one store. */
static inline __attribute__((always_inline)) void
copy_row(char *into, const char *from, int64_t count, int64_t stride, size_t size, bool swap) {
    for (int64_t i = 0; i < count; i++, into += size) {
        uint64_t bits = 0;
        memcpy(&bits, from + i * stride, size);
        if (swap)
            bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        memcpy(into, &bits, size);
    }
}

static char *copy_axes(char *into, const char *from, int ndim, const int64_t *shape,
                       const int64_t *strides, int size, bool swap) {
    if (ndim > 1) {
        for (int64_t i = 0; i < shape[0]; i++)
            into = copy_axes(into, from + i * strides[0], ndim - 1, shape + 1, strides + 1, size,
                             swap);
        return into;
    }
    int64_t count = ndim ? shape[0] : 1, stride = ndim ? strides[0] : 0;
    switch (size) {
    case 1: copy_row(into, from, count, stride, 1, false); break;
    case 2: copy_row(into, from, count, stride, 2, swap); break;
    case 4: copy_row(into, from, count, stride, 4, swap); break;
    default: copy_row(into, from, count, stride, 8, swap); break;
    }
    return into + count * size;
}

collate_status strided_gather(job *work, collate_value *value, const int64_t *strides,
                              bool swap_bytes, collate_error *error) {
    int size = dtype_size(value->dtype);
    int64_t count = size_product(value->shape, value->ndim);
    if (count == 0 || (!swap_bytes && is_row_major(value, strides)))
        return COLLATE_OK;
    void *dense;
    TRY(arena_reserve(&work->arena, size_mul(count, size), &dense, error));
    copy_axes(dense, value->data, value->ndim, value->shape, strides, size, swap_bytes);
    value->data = dense;
    return COLLATE_OK;
}

collate_status strided_move_axis_first(job *work, collate_value *value, int axis,
                                       collate_error *error) {
    int64_t strides[COLLATE_MAX_DIMS] = {0};
    strided_row_major(value->ndim, value->shape, dtype_size(value->dtype), strides);
    int64_t length = value->shape[axis], stride = strides[axis];
    memmove(value->shape + 1, value->shape, (size_t)axis * sizeof *strides);
    memmove(strides + 1, strides, (size_t)axis * sizeof *strides);
    value->shape[0] = length;
    strides[0] = stride;
    return strided_gather(work, value, strides, false, error);
}
