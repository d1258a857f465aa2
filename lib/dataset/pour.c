#include "dataset/pour.h"

collate_status pour(reader *reader, const piece *piece, const pour_sink *sink,
                    collate_error *error) {
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        checksum_walk debt;
        TRY(reader_fetch_on_credit(reader, piece, at, &data, &bytes, &debt, error));
        sink->take(sink->context, at, data, bytes, checksum_walk_is_over(&debt) ? NULL : &debt);
        if (!checksum_walk_end(&debt))
            return reader_refuse_mismatch(&piece->location, error);
    }
    return COLLATE_OK;
}
