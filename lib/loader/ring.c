#include "loader/ring.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/thread.h"
#include "loader/decoding.h"

/* Reading ahead keeps a disk busy, and stops the kernel from reading the neighbours of each
 * record. It costs a call per value, so it ends once this many batches were in the page cache. */
enum { COLD_BATCHES = 8 };

typedef struct {
    slot slot;
    _Atomic int64_t next_row;
    bool open;        /* laid out, and may have rows that nobody has claimed */
    bool is_decoding; /* submitted, but nobody has asked the device whether its frames are sound */
    bool done;
    bool has_bad_rows; /* to be replaced; slot.failure is about one of them */
    int workers;
    collate_error error; /* its status is the slot's outcome */
} entry;

typedef struct {
    ring *ring;
    pthread_t thread;
    char *workspace;
    reader reader;
} worker;

struct ring {
    ring_config config;
    entry *entries;
    worker *workers;
    int thread_count;          /* that have yet to be joined */
    pthread_mutex_t plan_lock; /* held around config.plan, and taken inside `lock` */

    pthread_mutex_t lock; /* guards what follows, and each slot's open, done, workers and error */
    pthread_cond_t work, progress;
    int64_t head, laid_out, tail; /* count slots from the start; head <= laid_out <= tail */
    int busy;                     /* workers that are outside the lock */
    bool laying_out, stopping;
    int cold_batches; /* how many more to read ahead, unless the page cache is missed again */
    atomic_bool paused;
    bool resuming; /* the pause ends once no worker is busy */
};

static entry *entry_at(const ring *ring, int64_t position) {
    return &ring->entries[position % ring->config.slots];
}

static void leave_lock(ring *ring, const char *task) {
    ring->busy++;
    pthread_mutex_unlock(&ring->lock);
    backend_range_push(ring->config.backend, task);
}

static void enter_lock(ring *ring) {
    backend_range_pop(ring->config.backend);
    pthread_mutex_lock(&ring->lock);
    ring->busy--;
}

static void finish(ring *ring, entry *entry) {
    entry->done = true;
    if (entry == entry_at(ring, ring->head))
        pthread_cond_signal(&ring->progress);
}

/* This and fill_rows are entered and left with the lock held. */
static void lay_out_next(worker *self) {
    ring *ring = self->ring;
    entry *entry = entry_at(ring, ring->laid_out);
    ring->laying_out = true;
    bool is_cold = ring->cold_batches > 0;
    ring->cold_batches -= is_cold;
    pthread_mutex_lock(&ring->plan_lock);
    leave_lock(ring, "collate: plan");
    ring->config.plan(ring->config.plan_context, &entry->slot);
    pthread_mutex_unlock(&ring->plan_lock);
    collate_status status = slot_begin(&entry->slot, &entry->error);
    if (status == COLLATE_OK)
        status = slot_lay_out(&entry->slot, &entry->error);
    if (status == COLLATE_OK && is_cold)
        slot_read_ahead(&entry->slot, &self->reader);
    entry->error.status = status;
    entry->next_row = 0;
    enter_lock(ring);

    ring->laying_out = false;
    ring->laid_out++;
    entry->open = status == COLLATE_OK;
    entry->has_bad_rows = false;
    if (status != COLLATE_OK)
        finish(ring, entry);
    /* Rows that are resident on a device are no work to share. */
    int64_t idle_rows = ring->config.layout->on_host ? 0 : entry->slot.totals.resident_rows;
    if (entry->slot.recipe.count - idle_rows > 1)
        pthread_cond_broadcast(&ring->work);
    else
        pthread_cond_signal(&ring->work);
}

/* A claim waits for the thread's streaming stores to drain, so rows are claimed in runs. The runs
 * shrink towards the end of a batch, so that its workers finish together. */
static bool claim_run(const ring *ring, entry *entry, int64_t *first, int64_t *end) {
    enum { LONGEST_RUN = 16 };
    int64_t rows = entry->slot.recipe.count;
    int64_t left = rows - atomic_load_explicit(&entry->next_row, memory_order_relaxed);
    int64_t count = size_max(size_min(left / (2L * ring->config.workers), LONGEST_RUN), 1);
    *first = atomic_fetch_add_explicit(&entry->next_row, count, memory_order_relaxed);
    *end = size_min(*first + count, rows);
    return *first < rows;
}

/* Gives the last failure. One that the ring will mend does not end the work. */
static collate_status claim_rows(ring *ring, entry *entry, reader *reader, char *workspace,
                                 collate_error *error) {
    slot *slot = &entry->slot;
    collate_status outcome = COLLATE_OK;
    for (int64_t row = 0, end = 0; !atomic_load_explicit(&ring->paused, memory_order_relaxed);
         row++) {
        if (row == end && !claim_run(ring, entry, &row, &end))
            break;
        if (row + 1 < end)
            slot_prefetch(slot, row + 1, reader);
        collate_status status = slot_fill(slot, row, reader, workspace, error);
        if (status == COLLATE_OK)
            continue;
        if (!ring->config.replace || !error_is_damage(status))
            return status;
        slot->recipe.rows[row].has_failed = true;
        outcome = status;
    }
    return outcome;
}

/* Other rows can give the batch other shapes, so all of it is laid out and filled again. */
static void refill(ring *ring, entry *entry) {
    leave_lock(ring, "collate: replace");
    bool replaced = ring->config.replace(ring->config.plan_context, &entry->slot);
    collate_error error = {0};
    if (replaced)
        error.status = slot_lay_out(&entry->slot, &error);
    entry->next_row = 0;
    enter_lock(ring);

    entry->has_bad_rows = false;
    entry->open = replaced && error.status == COLLATE_OK;
    if (entry->open) {
        pthread_cond_broadcast(&ring->work);
        return;
    }
    entry->error = replaced ? error : entry->slot.failure;
    if (!replaced)
        error_prefix(&entry->error, "no record was found that can be read in place of a bad one");
    finish(ring, entry);
}

static void fill_rows(worker *self, entry *entry) {
    reader *reader = &self->reader;
    ring *ring = self->ring;
    slot *slot = &entry->slot;
    collate_error error;
    entry->workers++;
    leave_lock(ring, "collate: read");
    collate_status status = claim_rows(ring, entry, reader, self->workspace, &error);
    slot_flush(slot);
    bool missed = reader_went_to_disk(reader);
    enter_lock(ring);

    if (missed)
        ring->cold_batches = COLD_BATCHES;
    entry->open = false;
    slot->totals.read_bytes += reader->read_bytes;
    reader->read_bytes = 0;
    if (ring->config.replace && error_is_damage(status)) {
        entry->has_bad_rows = true;
        slot->failure = error;
    } else if (status != COLLATE_OK && entry->error.status == COLLATE_OK) {
        entry->error = error;
    }
    if (--entry->workers > 0 || ring->paused)
        return;
    if (entry->error.status == COLLATE_OK && entry->has_bad_rows) {
        refill(ring, entry);
        return;
    }
    if (entry->error.status == COLLATE_OK) {
        leave_lock(ring, "collate: submit");
        entry->error.status = slot_submit(slot, &entry->error);
        enter_lock(ring);
    }
    if (entry->error.status != COLLATE_OK || slot->decode.run_count == 0) {
        finish(ring, entry);
        return;
    }
    entry->is_decoding = true;
}

static void check_decoding(ring *ring, entry *entry) {
    collate_error error;
    entry->is_decoding = false;
    leave_lock(ring, "collate: decode");
    collate_status status = decoding_check(&entry->slot, &error);
    enter_lock(ring);

    if (ring->paused)
        return;
    if (ring->config.replace && error_is_damage(status)) {
        entry->slot.failure = error;
        refill(ring, entry);
        return;
    }
    if (status != COLLATE_OK)
        entry->error = error;
    finish(ring, entry);
}

static entry *oldest_open(const ring *ring) {
    for (int64_t i = ring->head; i < ring->laid_out; i++)
        if (entry_at(ring, i)->open)
            return entry_at(ring, i);
    return NULL;
}

/* Also counts those that are decoding. */
static entry *oldest_decoding(const ring *ring, int *count) {
    entry *oldest = NULL;
    *count = 0;
    for (int64_t i = ring->laid_out - 1; i >= ring->head; i--) {
        if (entry_at(ring, i)->is_decoding) {
            oldest = entry_at(ring, i);
            ++*count;
        }
    }
    return oldest;
}

/* A pause does not wait for reads, which may have stalled. So the last worker to come back drops
 * what they have all done. */
static void resume_if_idle(ring *ring) {
    if (!ring->resuming || ring->busy > 0)
        return;
    for (int i = 0; i < ring->config.slots; i++)
        ring->entries[i].open = ring->entries[i].is_decoding = ring->entries[i].done = false;
    ring->laid_out = ring->head;
    ring->paused = ring->resuming = false;
    pthread_cond_signal(&ring->work);
}

static void *work(void *argument) {
    worker *self = argument;
    ring *ring = self->ring;
    backend_adopt_thread(ring->config.backend);
    pthread_mutex_lock(&ring->lock);
    while (!ring->stopping) {
        resume_if_idle(ring);
        entry *open = ring->paused ? NULL : oldest_open(ring);
        bool can_lay_out = !ring->paused && !ring->laying_out && ring->laid_out < ring->tail;
        int decoding;
        entry *unchecked = oldest_decoding(ring, &decoding);
        bool can_check = !ring->paused && unchecked, has_help = ring->config.workers > 1;
        /* Checking and laying out are serial and can wait for the device, so they go first only
         * while another worker can get on with the rest, or the device has another batch. */
        if (can_check && (has_help || decoding > 1 || (!open && !can_lay_out)))
            check_decoding(ring, unchecked);
        else if (can_lay_out && (!open || has_help))
            lay_out_next(self);
        else if (open)
            fill_rows(self, open);
        else
            pthread_cond_wait(&ring->work, &ring->lock);
    }
    pthread_mutex_unlock(&ring->lock);
    reader_stop(&self->reader);
    return NULL;
}

collate_status ring_create(const ring_config *config, ring **out, collate_error *error) {
    ring *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (ring){.config = *config,
                   .entries = calloc((size_t)config->slots, sizeof *self->entries),
                   .workers = calloc((size_t)config->workers, sizeof *self->workers),
                   .plan_lock = PTHREAD_MUTEX_INITIALIZER,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .work = PTHREAD_COND_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&self->progress, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (!self->entries || !self->workers)
        return FAIL_MEMORY(error);
    for (int i = 0; i < config->slots; i++) {
        self->entries[i].slot.skips_bad_records = config->replace != NULL;
        TRY(slot_reserve(&self->entries[i].slot, config->backend, config->layout, error));
    }
    for (int i = 0; i < config->workers; i++) {
        self->workers[i] =
            (worker){self, .workspace = memory_create(config->layout->workspace_bytes)};
        reader_start(&self->workers[i].reader, config->dataset, &self->paused);
        self->workers[i].reader.hold.shelf = config->shelf;
        if (!self->workers[i].workspace)
            return FAIL_MEMORY(error);
    }
    for (worker *next = self->workers; self->thread_count < config->workers;
         self->thread_count++, next++)
        TRY(thread_start(&next->thread, work, next, error));
    return COLLATE_OK;
}

bool ring_stop(ring *ring) {
    if (!ring)
        return true;
    pthread_mutex_lock(&ring->lock);
    ring->paused = ring->stopping = true;
    pthread_cond_broadcast(&ring->work);
    pthread_mutex_unlock(&ring->lock);
    while (ring->thread_count > 0) {
        const worker *last = &ring->workers[ring->thread_count - 1];
        if (thread_join_soon(last->thread))
            ring->thread_count--;
        else if (last->reader.is_waiting)
            return false;
    }
    return true;
}

void ring_destroy(ring *ring) {
    if (!ring)
        return;
    while (!ring_stop(ring))
        continue;
    for (int i = 0; ring->workers && i < ring->config.workers; i++)
        memory_destroy(ring->workers[i].workspace, ring->config.layout->workspace_bytes);
    for (int i = 0; ring->entries && i < ring->config.slots; i++) {
        slot_free(&ring->entries[i].slot);
        collate_batch_release(ring->entries[i].slot.batch);
    }
    pthread_cond_destroy(&ring->work);
    pthread_cond_destroy(&ring->progress);
    pthread_mutex_destroy(&ring->lock);
    pthread_mutex_destroy(&ring->plan_lock);
    free(ring->workers);
    free(ring->entries);
    free(ring);
}

int ring_queued(const ring *ring) {
    return (int)(ring->tail - ring->head);
}

void ring_push(ring *ring, collate_batch *batch) {
    pthread_mutex_lock(&ring->lock);
    entry *entry = entry_at(ring, ring->tail++);
    entry->slot.batch = batch;
    entry->done = false;
    pthread_mutex_unlock(&ring->lock);
    pthread_cond_signal(&ring->work);
}

static struct timespec deadline_in(double seconds) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t nanoseconds = time.tv_nsec + (int64_t)(fmin(seconds, 1e9) * 1e9);
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

collate_status ring_wait(ring *ring, double seconds, collate_error *error) {
    const entry *entry = entry_at(ring, ring->head);
    struct timespec deadline = deadline_in(fmax(seconds, 0));
    int code = 0;
    pthread_mutex_lock(&ring->lock);
    while ((ring->paused || !entry->done) && code == 0)
        code = seconds < 0 ? pthread_cond_wait(&ring->progress, &ring->lock)
                           : pthread_cond_timedwait(&ring->progress, &ring->lock, &deadline);
    bool done = !ring->paused && entry->done;
    pthread_mutex_unlock(&ring->lock);
    if (!done)
        return COLLATE_TIMEOUT;
    if (entry->error.status != COLLATE_OK && error)
        *error = entry->error;
    return entry->error.status;
}

const slot *ring_front(const ring *ring) {
    return &entry_at(ring, ring->head)->slot;
}

void ring_pop(ring *ring) {
    pthread_mutex_lock(&ring->lock);
    entry_at(ring, ring->head++)->slot.batch = NULL;
    pthread_mutex_unlock(&ring->lock);
}

void ring_pause(ring *ring) {
    pthread_mutex_lock(&ring->lock);
    ring->paused = true;
    ring->resuming = false;
    pthread_mutex_unlock(&ring->lock);
    pthread_mutex_lock(&ring->plan_lock);
    pthread_mutex_unlock(&ring->plan_lock);
}

void ring_resume(ring *ring) {
    pthread_mutex_lock(&ring->lock);
    ring->resuming = true;
    resume_if_idle(ring);
    pthread_mutex_unlock(&ring->lock);
}
