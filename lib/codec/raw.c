/* Elements as they lie in memory. */
#include "base/dtype.h"
#include "codec/codec.h"

static byte_range find(const coded_rows *wanted) {
    int64_t row_bytes = wanted->width * dtype_size(wanted->form->dtype);
    int64_t low = wanted->start + wanted->first_row * row_bytes;
    return (byte_range){low, low + wanted->rows * row_bytes};
}

const codec raw_codec = {.name = "raw", .find = find};
