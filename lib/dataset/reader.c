#include "dataset/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    HELD_BYTES = 16 << 20,    /* of a remote piece at a time */
    GUESSED_BYTES = 256 << 10 /* the same where its end is not known */
};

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
    hold_free(&self->hold);
    free(self->scratch);
    self->scratch = NULL;
    self->fetched.location.source = NULL;
    if (self->codec.data)
        self->codec.free(self->codec.data);
    self->codec.data = NULL;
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

static collate_status take_scratch(reader *self, char **into, collate_error *error) {
    if (!self->scratch)
        self->scratch = aligned_alloc(4096, READER_CHUNK_BYTES);
    *into = self->scratch;
    return *into ? COLLATE_OK : FAIL_MEMORY(error);
}

static collate_status read_direct(reader *self, const location *value, byte_range range, char *into,
                                  const char **data, collate_error *error) {
    TRY(take_file(self, value, error));
    if (!into && !self->opened.type->lends)
        TRY(take_scratch(self, &into, error));
    return self->opened.type->read_at(&self->opened, value->offset + range.low,
                                      range.high - range.low, into, data, error);
}

static bool holds_value(const reader *self, const location *value) {
    const location *held = &self->fetched.location;
    return held->source == value->source && held->record == value->record &&
           held->field == value->field;
}

/* Fetches the whole value for its first chunk, and serves the others from that. */
static collate_status read_indirect(reader *self, const location *value, byte_range range,
                                    const char **data, collate_error *error) {
    if (!holds_value(self, value)) {
        self->fetched.location.source = NULL;
        TRY(value->source->type->read_indirect(value, &self->whole, &self->spare, error));
        self->fetched.location = *value;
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

/* What follows in the piece is asked for with its first chunk, or found on the shelf. */
static collate_status read_held(reader *self, const location *value, byte_range range, char *into,
                                collate_error *error) {
    remote_value remote = value->source->type->find_remote(value);
    if (!hold_has(&self->hold, &remote, range.low, range.high)) {
        int64_t end = self->remote_end ? size_min(range.low + HELD_BYTES, self->remote_end)
                                       : size_min(range.low + GUESSED_BYTES, value->stored_bytes);
        hold_release(&self->hold);
        TRY(hold_add(&self->hold, &remote, range.low, size_max(range.high, end), error));
        TRY(hold_send(&self->hold, error));
    }
    return hold_read(&self->hold, &remote, range.low, range.high, into, self->is_cancelled, error);
}

static collate_status read_remote(reader *self, const location *value, byte_range range, char *into,
                                  const char **data, collate_error *error) {
    if (!into)
        TRY(take_scratch(self, &into, error));
    *data = into;
    collate_error failure;
    collate_status status = read_held(self, value, range, into, &failure);
    if (status != COLLATE_OK || range.high == self->remote_end)
        hold_release(&self->hold);
    if (error_is_damage(status))
        status = value->source->type->explain_failure(value, self->is_cancelled, &failure);
    return status == COLLATE_OK ? status : FAIL(error, status, "%s", failure.message);
}

static bool is_encoded(const location *value) {
    return value->form && value->form->codec->decode;
}

/* A decoder makes wrong samples of damage that it cannot see, and files that are not held open can
 * change. */
static bool is_verified(const location *value, bool verify) {
    return value->checksums &&
           (verify || value->is_linked || value->is_remote || is_encoded(value));
}

/* A checksum needs all of its block, so a crop can take more than it keeps. */
static byte_range widen(const location *value, byte_range stored, bool verify) {
    if (!is_verified(value, verify))
        return stored;
    return (byte_range){
        stored.low - stored.low % CHECKSUM_BLOCK_BYTES,
        size_min(size_round_up(stored.high, CHECKSUM_BLOCK_BYTES), value->stored_bytes)};
}

static collate_status fail_checksum(const location *value, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA, "%s",
                value->is_linked ? "the file has changed since it was indexed"
                                 : "checksum mismatch");
}

/* `range` has been widened. */
static collate_status read_blocks(reader *self, const location *value, byte_range range, char *into,
                                  const char **data, collate_error *error) {
    self->read_bytes += range.high - range.low;
    if (value->is_remote) /* which verifies them */
        return read_remote(self, value, range, into, data, error);
    TRY(read_patiently(self, value, range, into, data, error));
    if (!is_verified(value, self->verify))
        return COLLATE_OK;
    checksum_walk own, *walk = self->debt ? self->debt : &own;
    checksum_walk_start(walk, *data, range.high - range.low,
                        value->checksums + range.low / CHECKSUM_BLOCK_BYTES);
    return self->debt || checksum_walk_end(walk) ? COLLATE_OK : fail_checksum(value, error);
}

static collate_status fetch_plain(reader *self, const location *value, byte_range stored,
                                  char *into, const char **data, collate_error *error) {
    byte_range read = widen(value, stored, self->verify);
    bool is_in_place = read.low == stored.low && read.high == stored.high;
    TRY(read_blocks(self, value, read, is_in_place ? into : NULL, data, error));
    *data += stored.low - read.low;
    if (into && into != *data)
        *data = memcpy(into, *data, (size_t)(stored.high - stored.low));
    return COLLATE_OK;
}

/* ---- Encoded values -------------------------------------------------------------------------- */

static coded_rows rows_of(const piece *piece) {
    const location *value = &piece->location;
    int64_t width = field_width(&value->source->fields[value->field]);
    int64_t row_bytes = width * dtype_size(value->dtype);
    return (coded_rows){value->form,
                        value->stored_bytes,
                        value->start,
                        value->seek_points,
                        value->mark,
                        width,
                        piece->skipped_bytes / row_bytes,
                        piece->bytes / row_bytes,
                        value->length};
}

byte_range reader_range(const piece *piece, bool verify) {
    const location *value = &piece->location;
    if (piece->bytes == 0 || value->memory || value->is_indirect || value->is_lost ||
        piece->is_blank)
        return (byte_range){0, 0};
    int64_t low = value->start + piece->skipped_bytes;
    if (!is_encoded(value))
        return widen(value, (byte_range){low, low + piece->bytes}, verify);
    coded_rows rows = rows_of(piece);
    return widen(value, value->form->codec->find(&rows), verify);
}

/* The verified bytes of a value that are at hand for its decoder. */
typedef struct {
    reader *reader;
    const location *value;
    byte_range range;
    const char *data;
} window;

static collate_status move_window(window *self, byte_range range, collate_error *error) {
    buffer *room = &self->reader->spare;
    self->range.high = self->range.low;
    room->size = 0;
    TRY(buffer_reserve(room, range.high - range.low, error));
    TRY(read_blocks(self->reader, self->value, range, room->data, &self->data, error));
    self->range = range;
    return COLLATE_OK;
}

static collate_status read_window(void *context, int64_t offset, int64_t bytes, char *into,
                                  collate_error *error) {
    window *self = context;
    for (int64_t end = offset + bytes, count; offset < end; offset += count, into += count) {
        if (offset < self->range.low || offset >= self->range.high)
            TRY(move_window(self, widen(self->value, (byte_range){offset, offset + 1}, true),
                            error));
        count = size_min(end, self->range.high) - offset;
        memcpy(into, self->data + (offset - self->range.low), (size_t)count);
    }
    return COLLATE_OK;
}

static collate_status decode(reader *self, const piece *piece, char *into, collate_error *error) {
    const location *value = &piece->location;
    window at_hand = {.reader = self, .value = value};
    byte_range first = reader_range(piece, true);
    self->remote_end = first.high;
    if (first.high > first.low)
        TRY(move_window(&at_hand, first, error));
    coded_rows rows = rows_of(piece);
    byte_source stored = {read_window, &at_hand, value->stored_bytes};
    return value->form->codec->decode(&rows, &stored, into, &self->codec, error);
}

/* Decodes all of the piece for its first chunk, and serves the others from that. */
static collate_status fetch_decoded(reader *self, const piece *piece, int64_t offset, int64_t bytes,
                                    char *into, const char **data, collate_error *error) {
    if (offset == 0 || !holds_value(self, &piece->location) ||
        self->fetched.skipped_bytes != piece->skipped_bytes ||
        self->fetched.bytes != piece->bytes) {
        self->fetched.location.source = NULL;
        self->whole.size = 0;
        TRY(buffer_reserve(&self->whole, piece->bytes, error));
        TRY(decode(self, piece, self->whole.data, error));
        self->fetched = *piece;
    }
    *data = self->whole.data + offset;
    if (into)
        *data = memcpy(into, *data, (size_t)bytes);
    return COLLATE_OK;
}

/* ---- Pieces ---------------------------------------------------------------------------------- */

void reader_name_value(const location *value, collate_error *error) {
    const source *owner = value->source;
    error_prefix(error, "record \"%s\", field \"%s\"", source_key(owner, value->record),
                 owner->fields[value->field].name);
    owner->type->name_file(owner, value->file, error);
    if (value->is_linked && error && error_is_damage(error->status))
        error_append(error, ". Restore the file, or make the index in %s anew", owner->path);
}

static collate_status end_fetch(reader *self, const location *value, collate_status status,
                                collate_error *error) {
    set_waiting(self, false);
    if (status != COLLATE_OK)
        reader_name_value(value, error);
    return status;
}

collate_status reader_fetch(reader *self, const piece *piece, int64_t offset, char *into,
                            const char **data, int64_t *bytes, collate_error *error) {
    static char zeros[READER_CHUNK_BYTES];
    const location *value = &piece->location;
    int64_t start = piece->skipped_bytes + offset + (is_encoded(value) ? 0 : value->start);
    *bytes = size_min(READER_CHUNK_BYTES - start % READER_CHUNK_BYTES, piece->bytes - offset);
    if (value->memory || piece->is_blank) {
        *data = value->memory ? value->memory + start : zeros;
        if (into)
            *data = memcpy(into, *data, (size_t)*bytes);
        return COLLATE_OK;
    }
    if (value->is_lost)
        return source_check(value->source, error);
    if (value->is_remote && !is_encoded(value))
        self->remote_end = reader_range(piece, true).high;
    set_waiting(self, true);
    collate_status status =
        is_encoded(value)
            ? fetch_decoded(self, piece, offset, *bytes, into, data, error)
            : fetch_plain(self, value, (byte_range){start, start + *bytes}, into, data, error);
    return end_fetch(self, value, status, error);
}

collate_status reader_fetch_on_credit(reader *self, const piece *piece, int64_t offset,
                                      const char **data, int64_t *bytes, checksum_walk *debt,
                                      collate_error *error) {
    checksum_walk_start(debt, "", 0, NULL);
    self->debt = is_encoded(&piece->location) ? NULL : debt;
    collate_status status = reader_fetch(self, piece, offset, NULL, data, bytes, error);
    self->debt = NULL;
    return status;
}

collate_status reader_refuse_mismatch(const location *value, collate_error *error) {
    collate_status status = fail_checksum(value, error);
    reader_name_value(value, error);
    return status;
}

collate_status reader_copy(reader *self, const piece *piece, char *into, collate_error *error) {
    const location *value = &piece->location;
    if (is_encoded(value) && piece->bytes > 0 && !piece->is_blank) {
        set_waiting(self, true);
        return end_fetch(self, value, decode(self, piece, into, error), error);
    }
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(self, piece, at, into + at, &data, &bytes, error));
    }
    return COLLATE_OK;
}

static collate_status find_frames(reader *self, const piece *piece, frame_list *frames,
                                  collate_error *error) {
    const location *value = &piece->location;
    coded_rows rows = rows_of(piece);
    byte_range needed = value->form->codec->find(&rows), read = widen(value, needed, true);
    if (needed.high == needed.low)
        return FAIL(error, COLLATE_ERROR_DATA, FLAC_DAMAGE);
    window at_hand = {.reader = self, .value = value};
    self->remote_end = read.high;
    TRY(move_window(&at_hand, read, error));
    self->fetched.location.source = NULL;
    return value->form->codec->find_frames(&rows, at_hand.data + (needed.low - read.low),
                                           &self->whole, frames, error);
}

collate_status reader_find_frames(reader *self, const piece *piece, frame_list *frames,
                                  collate_error *error) {
    set_waiting(self, true);
    return end_fetch(self, &piece->location, find_frames(self, piece, frames, error), error);
}

collate_status reader_check(reader *self, const location *value, collate_error *error) {
    if (value->is_lost)
        return source_check(value->source, error);
    self->remote_end = value->stored_bytes;
    collate_status status = COLLATE_OK;
    for (int64_t at = 0; at < value->stored_bytes && status == COLLATE_OK;
         at += READER_CHUNK_BYTES) {
        const char *data;
        byte_range range = {at, size_min(at + READER_CHUNK_BYTES, value->stored_bytes)};
        status = read_blocks(self, value, range, NULL, &data, error);
    }
    return end_fetch(self, value, status, error);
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
    byte_range read = reader_range(piece, self->verify);
    if (read.high == read.low || value->is_remote)
        return;
    set_waiting(self, true);
    if (take_file(self, value, NULL) == COLLATE_OK)
        self->opened.type->hint(&self->opened, value->offset + read.low, read.high - read.low);
    set_waiting(self, false);
}

void reader_prefetch(reader *self, const piece *piece) {
    enum { LINE = 64, FIRST_BYTES = 1024 }; /* from there on, the copying loop looks ahead */
    const location *value = &piece->location;
    byte_range read = reader_range(piece, self->verify);
    if (read.high == read.low || value->is_remote)
        return;
    if (value->checksums)
        __builtin_prefetch(value->checksums + read.low / CHECKSUM_BLOCK_BYTES);
    const io_file *file = value->source->type->find_shared(value->source, value->file);
    const char *data;
    int64_t bytes = size_min(read.high - read.low, FIRST_BYTES);
    if (!file || !file->type->lends ||
        file->type->read_at(file, value->offset + read.low, bytes, NULL, &data, NULL) != COLLATE_OK)
        return;
    for (int64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch(data + at, 0, 2);
}

void reader_hold(hold *hold, const piece *piece) {
    const location *value = &piece->location;
    if (!value->is_remote || value->is_lost)
        return;
    byte_range read = reader_range(piece, true);
    remote_value remote = value->source->type->find_remote(value);
    hold_add(hold, &remote, read.low, read.high, NULL);
}

void reader_advise(const collate_dataset *dataset, bool could_skip, collate_error *error) {
    if (error && error_is_damage(error->status))
        error_append(error, ". Run `collate-inspect verify %s` to list the damage%s.",
                     dataset->path, could_skip ? ", or set on_bad_record=skip" : "");
}
