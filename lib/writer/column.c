#include "writer/column.h"

#include "base/convert.h"
#include "base/size.h"

int64_t column_count(const column *column) {
    return column->bytes.size / dtype_size(column->dtype);
}

static collate_status append_as(buffer *bytes, collate_dtype to, const void *values,
                                collate_dtype from, int64_t count, bool audio,
                                collate_error *error) {
    int64_t more = size_mul(count, dtype_size(to));
    TRY(buffer_reserve(bytes, more, error));
    convert_elements(bytes->data + bytes->size, to, values, from, count, audio);
    bytes->size += more;
    return COLLATE_OK;
}

collate_status column_retype(column *column, collate_dtype dtype, bool audio,
                             collate_error *error) {
    if (dtype != column->dtype && column->bytes.size > 0) {
        buffer converted = {.spool = column->bytes.spool};
        TRY(append_as(&converted, dtype, column->bytes.data, column->dtype, column_count(column),
                      audio, error));
        buffer_free(&column->bytes);
        column->bytes = converted;
    }
    column->dtype = dtype;
    return COLLATE_OK;
}

collate_status column_append(column *column, const void *values, collate_dtype dtype, int64_t count,
                             bool audio, collate_error *error) {
    if (count == 0)
        return COLLATE_OK;
    collate_dtype both = column->bytes.size ? dtype_promote(column->dtype, dtype) : dtype;
    TRY(column_retype(column, both, audio, error));
    return append_as(&column->bytes, both, values, dtype, count, audio, error);
}
