#include "loader/resident.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "loader/decoding.h"

enum { UPLOAD_BYTES = 8 << 20 }; /* at a time, which a read of a tensor may have to wait for */
enum { RUN_BYTES = 32 << 20, RUN_RECORDS = 4096 }; /* of remote records, asked for together */

struct resident {
    const setup *setup;
    const backend *backend;
    bool keeps_frames; /* of the values that the device can decode */
    char *memory;
    backend_fence *fence;
    int64_t bytes;
    /* Records are numbered through all the sets, in the order of loading. */
    int64_t firsts[MOST_LISTED + 1];
    bool *is_read[MOST_LISTED + 1]; /* for each set's fields */
    int64_t *places;                /* for each of the first `count` records, in `memory`; or -1 */
    int64_t count;

    pthread_t thread;
    bool has_thread;
    atomic_bool stopping, is_done;
    _Atomic int64_t ready, ready_bytes; /* the records before `ready` are final */
    collate_error failure;              /* the thread's, until `is_done` */

    /* The thread's. On a device, bytes from `sent` to `filled` wait in the stage. */
    reader reader;
    hold runs[2]; /* the remote records that are being loaded, and those after them */
    backend_stage *stage;
    char *staged;
    int64_t sent, filled;
};

static const pipeline *pipeline_of(const resident *self) {
    return &self->setup->pipeline;
}

/* The set that a record is of. Puts the record in its terms. */
static int set_of(const resident *self, int64_t *record) {
    int set = 0;
    while (*record < self->firsts[set] ||
           *record - self->firsts[set] >= pipeline_of(self)->sets[set].count)
        set++;
    *record -= self->firsts[set];
    return set;
}

static bool locate_kept(const resident *self, int set, int64_t record, size_t field, piece *value) {
    if (!self->is_read[set][field])
        return false;
    *value = dataset_piece(pipeline_of(self)->sets[set].dataset, field, record);
    return !value->location.memory;
}

static bool is_bundled(const resident *self, const piece *value) {
    return self->keeps_frames && value->bytes > 0 && decoding_takes(value->location.form);
}

static int64_t kept_bytes(const resident *self, const piece *value) {
    const location *stored = &value->location;
    int64_t bytes = is_bundled(self, value)
                        ? size_add(bundle_head_bytes(stored->length), stored->stored_bytes)
                        : value->bytes;
    return size_round_up(bytes, PAD_ROW_ALIGNMENT);
}

/* A record's values follow each other, each on a PAD_ROW_ALIGNMENT boundary. */
static int64_t bytes_before(const resident *self, int set, int64_t record, size_t end) {
    int64_t total = 0;
    piece value;
    for (size_t field = 0; field < end; field++)
        if (locate_kept(self, set, record, field, &value))
            total = size_add(total, kept_bytes(self, &value));
    return total;
}

static collate_status list_sets(resident *self, int64_t *total, collate_error *error) {
    const pipeline *pipeline = pipeline_of(self);
    for (int i = 1; i <= pipeline->set_count; i++) {
        int set = i % pipeline->set_count;
        self->firsts[set] = *total;
        *total += pipeline->sets[set].count;
        self->is_read[set] = calloc(pipeline->sets[set].field_count + 1, sizeof(bool));
        if (!self->is_read[set])
            return FAIL_MEMORY(error);
    }
    for (int i = 0; i < pipeline->needed_count; i++) {
        const pipeline_node *node = &pipeline->nodes[pipeline->needed[i]];
        self->is_read[node->records - pipeline->sets][node->stored] = true;
    }
    return COLLATE_OK;
}

static collate_status choose_records(resident *self, int64_t budget, collate_error *error) {
    const roster *roster = &self->setup->plan.roster;
    int64_t total = 0;
    TRY(list_sets(self, &total, error));
    self->places = calloc((size_t)total + 1, sizeof *self->places);
    if (!self->places)
        return FAIL_MEMORY(error);
    int64_t *own = self->places + self->firsts[0];
    for (int64_t i = 0; i < roster->stored; i++)
        own[i] = -1;
    for (int64_t i = 0; i < roster->kept; i++)
        own[roster_kept(roster, i)] = 0;
    for (; self->count < total; self->count++) {
        if (self->places[self->count] < 0)
            continue;
        int64_t record = self->count;
        int set = set_of(self, &record);
        int64_t end = size_add(
            self->bytes, bytes_before(self, set, record, pipeline_of(self)->sets[set].field_count));
        if (end > budget)
            break;
        self->places[self->count] = self->bytes;
        self->bytes = end;
    }
    return COLLATE_OK;
}

/* Makes the records before `record` available. */
static collate_status publish(resident *self, int64_t record, collate_error *error) {
    const backend *backend = self->backend;
    if (self->stage && self->filled > self->sent)
        TRY(backend->table->upload(backend->context, self->stage, self->memory + self->sent,
                                   self->filled - self->sent, error));
    self->ready_bytes = self->sent = self->filled;
    atomic_store_explicit(&self->ready, record, memory_order_release);
    return COLLATE_OK;
}

/* A record that cannot be read is left out, so that it fails in its batch like any other. But an
 * outage would leave out all the rest, with no word of why the job is slow. */
static collate_status leave_out(resident *self, int64_t record, const piece *value,
                                const collate_error *why, collate_error *error) {
    self->places[record] = -1;
    if (!value->location.is_remote || why->status != COLLATE_ERROR_IO || self->stopping)
        return COLLATE_OK;
    *error = *why;
    return why->status;
}

static collate_status load_value(resident *self, int64_t record, const piece *value,
                                 collate_error *error) {
    for (int64_t at = 0, bytes; at < value->bytes && !self->stopping; at += bytes) {
        if (self->filled - self->sent + READER_CHUNK_BYTES + PAD_ROW_ALIGNMENT > UPLOAD_BYTES)
            TRY(publish(self, record, error));
        char *into =
            self->stage ? self->staged + (self->filled - self->sent) : self->memory + self->filled;
        const char *data;
        collate_error why;
        bytes = size_min(READER_CHUNK_BYTES, value->bytes - at);
        if (self->places[record] >= 0 &&
            reader_fetch(&self->reader, value, at, into, &data, &bytes, &why) != COLLATE_OK)
            TRY(leave_out(self, record, value, &why, error));
        self->filled += bytes;
    }
    self->filled = size_round_up(self->filled, PAD_ROW_ALIGNMENT);
    return COLLATE_OK;
}

/* Asks for the next run of remote records in place of the one before last, and gives its end. */
static int64_t ask_for_run(resident *self, int64_t record) {
    hold run = self->runs[0];
    hold_release(&run);
    int64_t end = size_min(record + RUN_RECORDS, self->count);
    for (int64_t bytes = 0; record < end && bytes < RUN_BYTES; record++) {
        int64_t within = record;
        int set = set_of(self, &within);
        for (size_t field = 0; field < pipeline_of(self)->sets[set].field_count; field++) {
            piece value;
            if (self->places[record] < 0 || !locate_kept(self, set, within, field, &value))
                continue;
            bytes += value.bytes;
            if (value.bytes <= RUN_BYTES) /* the reader takes a longer one in parts */
                reader_hold(&run, &value);
        }
    }
    hold_send(&run, NULL);
    self->runs[0] = self->runs[1];
    self->runs[1] = run;
    return record;
}

/* Fills the stage up to `end`, with `count` bytes and then whatever it holds. */
static collate_status append(resident *self, int64_t record, const void *data, int64_t count,
                             int64_t end, collate_error *error) {
    for (int64_t at = 0, bytes; self->filled < end && !self->stopping; at += bytes) {
        if (self->filled - self->sent == UPLOAD_BYTES)
            TRY(publish(self, record, error));
        bytes = size_min(end - self->filled, UPLOAD_BYTES - (self->filled - self->sent));
        if (at < count)
            memcpy(self->staged + (self->filled - self->sent), (const char *)data + at,
                   (size_t)size_min(bytes, count - at));
        self->filled += bytes;
    }
    return COLLATE_OK;
}

static collate_status load_bundle(resident *self, int64_t record, const piece *value,
                                  collate_error *error) {
    int64_t end = self->filled + kept_bytes(self, value);
    frame_list frames;
    collate_error why;
    if (reader_find_frames(&self->reader, value, &frames, &why) != COLLATE_OK) {
        TRY(leave_out(self, record, value, &why, error));
        return append(self, record, "", 0, end, error);
    }
    TRY(append(self, record, frames.starts, (frames.count + 1) * (int64_t)sizeof(int64_t),
               self->filled + bundle_head_bytes(value->location.length), error));
    return append(self, record, frames.bytes, frames.starts[frames.count], end, error);
}

static collate_status load_records(resident *self, collate_error *error) {
    int64_t next_run = 0, asked = self->reader.hold.shelf ? ask_for_run(self, 0) : 0;
    for (int64_t record = 0; record < self->count; record++) {
        if (self->reader.hold.shelf && record == next_run) {
            next_run = asked;
            asked = ask_for_run(self, asked);
        }
        bool is_chosen = self->places[record] >= 0;
        int64_t within = record;
        int set = set_of(self, &within);
        for (size_t field = 0; is_chosen && field < pipeline_of(self)->sets[set].field_count;
             field++) {
            piece value;
            if (locate_kept(self, set, within, field, &value))
                TRY(is_bundled(self, &value) ? load_bundle(self, record, &value, error)
                                             : load_value(self, record, &value, error));
        }
        if (self->stopping)
            return COLLATE_OK;
    }
    return publish(self, self->count, error);
}

static void *load(void *argument) {
    resident *self = argument;
    self->failure.status = load_records(self, &self->failure);
    reader_stop(&self->reader);
    hold_free(&self->runs[0]);
    hold_free(&self->runs[1]);
    self->is_done = true;
    return NULL;
}

static collate_status allocate(resident *self, int64_t budget, int64_t room, collate_error *error) {
    const backend *backend = self->backend;
    if (!backend_is_host(backend)) {
        TRY(backend->table->stage_create(backend->context, UPLOAD_BYTES, &self->stage,
                                         &self->staged, error));
        TRY(backend->table->free_bytes(backend->context, &room, error));
    }
    collate_status status = COLLATE_ERROR_MEMORY;
    void *memory;
    if (self->bytes <= room)
        status = backend->table->buffer_create(backend->context, size_max(self->bytes, 1), &memory,
                                               &self->fence, error);
    if (status == COLLATE_OK)
        self->memory = memory;
    if (status != COLLATE_ERROR_MEMORY)
        return status;
    return FAIL(error, status,
                "option resident_bytes: %s take %.3f GiB, but %s has %.3f GiB free. Give a smaller "
                "size, and the other records are read as they are needed.",
                budget == SIZE_HUGE ? "all records" : "the records",
                (double)self->bytes / (1 << 30),
                self->stage ? "the GPU" : "this rank's share of RAM", (double)room / (1 << 30));
}

collate_status resident_create(const setup *setup, const backend *backend, int64_t budget,
                               int64_t room, resident **out, collate_error *error) {
    resident *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->setup = setup;
    self->backend = backend;
    self->keeps_frames = setup->layout.decoded_nodes > 0;
    TRY(choose_records(self, budget, error));
    TRY(allocate(self, budget, room, error));
    reader_start(&self->reader, setup->dataset, &self->stopping);
    if (setup_is_remote(setup))
        TRY(shelf_create(&self->reader.hold.shelf, error));
    self->runs[0].shelf = self->runs[1].shelf = self->reader.hold.shelf;
    TRY(thread_start(&self->thread, load, self, error));
    self->has_thread = true;
    return COLLATE_OK;
}

void resident_cancel(resident *self) {
    if (self)
        self->stopping = true;
}

bool resident_stop(resident *self) {
    resident_cancel(self);
    while (self && self->has_thread) {
        self->has_thread = !thread_join_soon(self->thread);
        if (self->has_thread && self->reader.is_waiting)
            return false;
    }
    return true;
}

void resident_destroy(resident *self) {
    if (!self)
        return;
    const backend *backend = self->backend;
    while (!resident_stop(self))
        continue;
    if (self->stage)
        backend->table->stage_destroy(backend->context, self->stage);
    if (self->memory)
        backend->table->buffer_destroy(backend->context, self->memory, size_max(self->bytes, 1),
                                       self->fence);
    for (size_t i = 0; i < COUNT_OF(self->is_read); i++)
        free(self->is_read[i]);
    shelf_destroy(self->reader.hold.shelf);
    free(self->places);
    free(self);
}

static int64_t place_of(const resident *self, int set, int64_t record) {
    record += self->firsts[set];
    if (record >= atomic_load_explicit(&self->ready, memory_order_acquire))
        return -1;
    return self->places[record];
}

bool resident_has(const resident *self, int64_t record) {
    return place_of(self, 0, record) >= 0;
}

const char *resident_find(const resident *self, const pipeline_node *node, int64_t record) {
    int set = (int)(node->records - pipeline_of(self)->sets);
    int64_t place = place_of(self, set, record);
    return place < 0 ? NULL : self->memory + place + bytes_before(self, set, record, node->stored);
}

void resident_report(const resident *self, collate_stats *stats) {
    stats->resident_done = self->is_done;
    stats->resident_bytes = self->ready_bytes;
}

collate_status resident_check(resident *self, collate_error *error) {
    if (!self->is_done || self->failure.status == COLLATE_OK)
        return COLLATE_OK;
    collate_status status = self->failure.status;
    self->failure.status = COLLATE_OK;
    return FAIL(error, status, "option resident_bytes: %.900s", self->failure.message);
}
