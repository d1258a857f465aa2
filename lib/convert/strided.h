/* Copying an array with any strides into row-major order. */
#pragma once

#include "convert/item.h"

/* `value` describes the result. Its data is the first element, and `strides` are in bytes.
 * Where that is row-major already, nothing is copied. */
collate_status strided_gather(job *job, collate_value *value, const int64_t *strides,
                              bool swap_bytes, collate_error *error);
void strided_row_major(int ndim, const int64_t *shape, int64_t element_bytes, int64_t *strides);
collate_status strided_move_axis_first(job *job, collate_value *value, int axis,
                                       collate_error *error);
