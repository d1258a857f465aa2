/* Elements in memory whose type widens as wider ones are added. All zeros is an empty column. */
#pragma once

#include "base/buffer.h"

typedef struct {
    buffer bytes;
    collate_dtype dtype; /* meaningless while the column is empty */
} column;

collate_status column_append(column *column, const void *values, collate_dtype dtype, int64_t count,
                             bool audio, collate_error *error);
/* Converts the elements that are there. */
collate_status column_retype(column *column, collate_dtype dtype, bool audio, collate_error *error);
int64_t column_count(const column *column);
