#include "dataset/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

void reader_start(reader *self, const collate_dataset *dataset, const atomic_bool *is_cancelled) {
    *self = (reader){.verify = !dataset || dataset->verify, .is_cancelled = is_cancelled};
}

static void drop_file(reader *self) {
    if (self->source && !self->is_shared)
        self->opened.type->close(&self->opened);
    self->source = NULL;
}

void reader_stop(reader *self) {
    drop_file(self);
    free(self->scratch);
    self->scratch = NULL;
    self->fetched.source = NULL;
    buffer_free(&self->whole);
    buffer_free(&self->spare);
}

static collate_status take_file(reader *self, const location *value, collate_error *error) {
    if (self->source == value->source && self->file == value->file)
        return COLLATE_OK;
    drop_file(self);
    TRY(value->source->type->open_file(value->source, value->file, &self->opened, &self->is_shared,
                                       error));
    self->source = value->source;
    self->file = value->file;
    return COLLATE_OK;
}

/* A map is waited for whenever it is touched, even after the fetch. */
static void set_waiting(reader *self, bool is_fetching) {
    bool is_mapped = self->source && self->opened.type->lends;
    atomic_store_explicit(&self->is_waiting, is_fetching || is_mapped, memory_order_relaxed);
}

static collate_status read_direct(reader *self, const location *value, byte_range range, char *into,
                                  const char **data, collate_error *error) {
    TRY(take_file(self, value, error));
    if (!into && !self->opened.type->lends) {
        if (!self->scratch)
            self->scratch = aligned_alloc(4096, READER_CHUNK_BYTES);
        into = self->scratch;
        if (!into)
            return FAIL_MEMORY(error);
    }
    return self->opened.type->read_at(&self->opened, value->offset + range.low,
                                      range.high - range.low, into, data, error);
}

/* Fetches the whole value for its first chunk, and serves the others from that. */
static collate_status read_indirect(reader *self, const location *value, byte_range range,
                                    const char **data, collate_error *error) {
    const location *fetched = &self->fetched;
    if (fetched->source != value->source || fetched->record != value->record ||
        fetched->field != value->field) {
        self->fetched.source = NULL;
        TRY(value->source->type->read_indirect(value, &self->whole, &self->spare, error));
        self->fetched = *value;
    }
    *data = self->whole.data + range.low;
    return COLLATE_OK;
}

/* False if it was cancelled. */
static bool pause_for(const reader *self, int milliseconds) {
    enum { STEP = 50 };
    for (; milliseconds > 0; milliseconds -= STEP) {
        if (self->is_cancelled && *self->is_cancelled)
            return false;
        usleep(STEP * 1000);
    }
    return true;
}

/* A network file system fails for moments, and a handle that has gone stale stays so. */
static collate_status read_patiently(reader *self, const location *value, byte_range range,
                                     char *into, const char **data, collate_error *error) {
    static const int pauses[] = {0, 50, 250, 950};
    collate_status status = COLLATE_OK;
    for (size_t failures = 0;; failures++) {
        if (status == COLLATE_OK && value->is_indirect)
            status = read_indirect(self, value, range, data, error);
        else if (status == COLLATE_OK)
            status = read_direct(self, value, range, into, data, error);
        if (status != COLLATE_ERROR_IO)
            return status;
        if (failures == COUNT_OF(pauses) || !pause_for(self, pauses[failures])) {
            error_append(error, ", in each of %zu tries", failures + 1);
            return status;
        }
        drop_file(self);
        status = value->source->type->reopen_file(value->source, value->file, error);
    }
}

static collate_status verify_blocks(const uint64_t *checksums, const char *data, int64_t bytes,
                                    collate_error *error) {
    for (int64_t at = 0; at < bytes; at += CHECKSUM_BLOCK_BYTES)
        if (checksum(data + at, (size_t)size_min(CHECKSUM_BLOCK_BYTES, bytes - at)) != *checksums++)
            return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    return COLLATE_OK;
}

/* A checksum needs all of its block, so a crop can take more than it keeps. */
static byte_range widen(const reader *self, const location *value, byte_range stored) {
    if (!self->verify || !value->checksums)
        return stored;
    return (byte_range){
        stored.low - stored.low % CHECKSUM_BLOCK_BYTES,
        size_min(size_round_up(stored.high, CHECKSUM_BLOCK_BYTES), value->stored_bytes)};
}

static collate_status fetch(reader *self, const location *value, byte_range wanted, char *into,
                            const char **data, collate_error *error) {
    byte_range stored = value->codec->find(wanted, value->stored_bytes);
    byte_range read = widen(self, value, stored);
    bool is_in_place =
        value->codec->is_verbatim && read.low == stored.low && read.high == stored.high;
    const char *bytes;
    self->read_bytes += read.high - read.low;
    TRY(read_patiently(self, value, read, is_in_place ? into : NULL, &bytes, error));
    if (self->verify && value->checksums)
        TRY(verify_blocks(value->checksums + read.low / CHECKSUM_BLOCK_BYTES, bytes,
                          read.high - read.low, error));
    return value->codec->decode(bytes + (stored.low - read.low), wanted, into, data, error);
}

static void name_value(const location *value, collate_error *error) {
    const source *owner = value->source;
    error_prefix(error, "record \"%s\", field \"%s\"", source_key(owner, value->record),
                 owner->fields[value->field].name);
    owner->type->name_file(owner, value->file, error);
}

collate_status reader_fetch(reader *self, const piece *piece, int64_t offset, char *into,
                            const char **data, int64_t *bytes, collate_error *error) {
    static char zeros[READER_CHUNK_BYTES];
    const location *value = &piece->location;
    int64_t start = piece->skipped_bytes + offset;
    *bytes = size_min(READER_CHUNK_BYTES - start % READER_CHUNK_BYTES, piece->bytes - offset);
    if (value->memory || piece->is_blank) {
        *data = value->memory ? value->memory + start : zeros;
        if (into)
            *data = memcpy(into, *data, (size_t)*bytes);
        return COLLATE_OK;
    }
    set_waiting(self, true);
    collate_status status =
        fetch(self, value, (byte_range){start, start + *bytes}, into, data, error);
    set_waiting(self, false);
    if (status != COLLATE_OK)
        name_value(value, error);
    return status;
}

collate_status reader_copy(reader *self, const piece *piece, char *into, collate_error *error) {
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(self, piece, at, into + at, &data, &bytes, error));
    }
    return COLLATE_OK;
}

bool reader_went_to_disk(reader *self) {
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0 || usage.ru_inblock == self->disk_blocks)
        return false;
    self->disk_blocks = usage.ru_inblock;
    return true;
}

/* Failures are left for the read itself to meet and report. */
void reader_read_ahead(reader *self, const piece *piece) {
    const location *value = &piece->location;
    if (piece->bytes == 0 || value->memory || value->is_indirect || piece->is_blank)
        return;
    byte_range wanted = {piece->skipped_bytes, piece->skipped_bytes + piece->bytes};
    byte_range read = widen(self, value, value->codec->find(wanted, value->stored_bytes));
    set_waiting(self, true);
    if (take_file(self, value, NULL) == COLLATE_OK)
        self->opened.type->hint(&self->opened, value->offset + read.low, read.high - read.low);
    set_waiting(self, false);
}

void reader_advise(const collate_dataset *dataset, bool could_skip, collate_error *error) {
    if (error && (error->status == COLLATE_ERROR_DATA || error->status == COLLATE_ERROR_NOT_FOUND))
        error_append(error, ". Run `collate-inspect verify %s` to list the damage%s.",
                     dataset->path, could_skip ? ", or set on_bad_record=skip" : "");
}
