#include "dataset/pour.h"

/* Pays a debt off as far as it is told, a block after another. */
typedef struct {
    const checksum_code *code;
    const reader_debt *debt;
    int64_t done;
    bool is_right;
    checksum_state state;
} checking;

static void check_up_to(checking *self, const char *end) {
    const reader_debt *debt = self->debt;
    while (self->done < end - debt->data) {
        int64_t block = self->done / CHECKSUM_BLOCK_BYTES;
        int64_t block_end = size_min((block + 1) * CHECKSUM_BLOCK_BYTES, debt->bytes);
        int64_t next = size_min(end - debt->data, block_end);
        if (self->done % CHECKSUM_BLOCK_BYTES == 0)
            self->code->start(&self->state);
        self->code->add(&self->state, debt->data + self->done, (size_t)(next - self->done));
        if (next == block_end)
            self->is_right &= self->code->end(&self->state) == debt->checksums[block];
        self->done = next;
    }
}

static bool pour_chunk(const pour_sink *sink, int64_t at, const char *data, int64_t bytes,
                       const reader_debt *debt) {
    checking check; /* an initialiser would clear its state for nothing */
    check.code = checksum_choose();
    check.debt = debt;
    check.done = 0;
    check.is_right = true;
    int64_t step = POUR_BYTES - (at + POUR_BYTES - sink->lead) % POUR_BYTES;
    for (int64_t done = 0; done < bytes; done += step, step = POUR_BYTES) {
        step = size_min(step, bytes - done);
        sink->take(sink->context, at + done, data + done, step);
        check_up_to(&check, data + done + step);
    }
    check_up_to(&check, debt->data + debt->bytes);
    return check.is_right;
}

collate_status pour(reader *reader, const piece *piece, const pour_sink *sink,
                    collate_error *error) {
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        reader_debt debt;
        TRY(reader_fetch_on_credit(reader, piece, at, &data, &bytes, &debt, error));
        if (!debt.checksums)
            sink->take(sink->context, at, data, bytes);
        else if (!pour_chunk(sink, at, data, bytes, &debt))
            return reader_refuse_mismatch(&piece->location, error);
    }
    return COLLATE_OK;
}
