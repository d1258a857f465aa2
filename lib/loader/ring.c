#include "loader/ring.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/thread.h"

/* Reading ahead keeps a disk busy, and stops the kernel from reading the neighbours of each
 * record. It costs a call per value, so it ends once this many batches were in the page cache. */
enum { COLD_BATCHES = 8 };

typedef struct {
    assembly assembly;
    _Atomic int64_t next_row;
    bool open; /* laid out, and may have rows that nobody has claimed */
    bool done;
    bool has_bad_rows; /* to be replaced; assembly.failure is about one of them */
    int workers;
    collate_error error; /* its status is the slot's outcome */
} slot;

typedef struct {
    ring *ring;
    pthread_t thread;
    char *workspace;
    atomic_bool is_reading;
} worker;

struct ring {
    ring_config config;
    slot *slots;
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

static slot *slot_at(const ring *ring, int64_t position) {
    return &ring->slots[position % ring->config.slots];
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

static void finish(ring *ring, slot *slot) {
    slot->done = true;
    if (slot == slot_at(ring, ring->head))
        pthread_cond_signal(&ring->progress);
}

/* This and fill_rows are entered and left with the lock held. */
static void lay_out_next(worker *self, reader *reader) {
    ring *ring = self->ring;
    slot *slot = slot_at(ring, ring->laid_out);
    ring->laying_out = true;
    bool is_cold = ring->cold_batches > 0;
    ring->cold_batches -= is_cold;
    pthread_mutex_lock(&ring->plan_lock);
    leave_lock(ring, "collate: plan");
    ring->config.plan(ring->config.plan_context, &slot->assembly);
    pthread_mutex_unlock(&ring->plan_lock);
    collate_status status = assembly_begin(&slot->assembly, &slot->error);
    if (status == COLLATE_OK)
        assembly_lay_out(&slot->assembly);
    if (status == COLLATE_OK && is_cold) {
        self->is_reading = true;
        assembly_read_ahead(&slot->assembly, reader);
        self->is_reading = false;
    }
    slot->error.status = status;
    slot->next_row = 0;
    enter_lock(ring);

    ring->laying_out = false;
    ring->laid_out++;
    slot->open = status == COLLATE_OK;
    slot->has_bad_rows = false;
    if (status != COLLATE_OK)
        finish(ring, slot);
    /* Rows that are resident on a device are no work to share. */
    int64_t idle_rows = ring->config.spec->on_host ? 0 : slot->assembly.totals.resident_rows;
    if (slot->assembly.recipe.count - idle_rows > 1)
        pthread_cond_broadcast(&ring->work);
    else
        pthread_cond_signal(&ring->work);
}

/* A failure of the storage says nothing about the record. */
static bool is_the_records_fault(collate_status status) {
    return status == COLLATE_ERROR_DATA || status == COLLATE_ERROR_NOT_FOUND;
}

/* Gives the last failure. One that the ring will mend does not end the work. */
static collate_status claim_rows(ring *ring, slot *slot, reader *reader, char *workspace,
                                 collate_error *error) {
    assembly *assembly = &slot->assembly;
    collate_status outcome = COLLATE_OK;
    while (!atomic_load_explicit(&ring->paused, memory_order_relaxed)) {
        int64_t row = atomic_fetch_add_explicit(&slot->next_row, 1, memory_order_relaxed);
        if (row >= assembly->recipe.count)
            break;
        collate_status status = assembly_fill(assembly, row, reader, workspace, error);
        if (status == COLLATE_OK)
            continue;
        if (!ring->config.replace || !is_the_records_fault(status))
            return status;
        assembly->recipe.rows[row].has_failed = true;
        outcome = status;
    }
    return outcome;
}

static void fail_slot(const ring *ring, slot *slot, const collate_error *error) {
    slot->error = *error;
    reader_advise(ring->config.dataset, !ring->config.replace, &slot->error);
}

/* Other rows can give the batch other shapes, so all of it is laid out and filled again. */
static void refill(ring *ring, slot *slot) {
    leave_lock(ring, "collate: replace");
    bool replaced = ring->config.replace(ring->config.plan_context, &slot->assembly);
    if (replaced)
        assembly_lay_out(&slot->assembly);
    slot->next_row = 0;
    enter_lock(ring);

    slot->has_bad_rows = false;
    slot->open = replaced;
    if (replaced) {
        pthread_cond_broadcast(&ring->work);
        return;
    }
    fail_slot(ring, slot, &slot->assembly.failure);
    error_prefix(&slot->error, "no record was found that can be read in place of a bad one");
    finish(ring, slot);
}

static void fill_rows(worker *self, slot *slot, reader *reader) {
    ring *ring = self->ring;
    assembly *assembly = &slot->assembly;
    collate_error error;
    slot->workers++;
    leave_lock(ring, "collate: read");
    self->is_reading = true;
    collate_status status = claim_rows(ring, slot, reader, self->workspace, &error);
    self->is_reading = false;
    assembly_flush(assembly);
    bool missed = reader_went_to_disk(reader);
    enter_lock(ring);

    if (missed)
        ring->cold_batches = COLD_BATCHES;
    slot->open = false;
    assembly->totals.read_bytes += reader->read_bytes;
    reader->read_bytes = 0;
    if (ring->config.replace && is_the_records_fault(status)) {
        slot->has_bad_rows = true;
        assembly->failure = error;
    } else if (status != COLLATE_OK && slot->error.status == COLLATE_OK) {
        fail_slot(ring, slot, &error);
    }
    if (--slot->workers > 0 || ring->paused)
        return;
    if (slot->error.status == COLLATE_OK && slot->has_bad_rows) {
        refill(ring, slot);
        return;
    }
    if (slot->error.status == COLLATE_OK) {
        leave_lock(ring, "collate: submit");
        slot->error.status = assembly_submit(assembly, &slot->error);
        enter_lock(ring);
    }
    finish(ring, slot);
}

static slot *oldest_open(const ring *ring) {
    for (int64_t i = ring->head; i < ring->laid_out; i++)
        if (slot_at(ring, i)->open)
            return slot_at(ring, i);
    return NULL;
}

/* A pause does not wait for reads, which may have stalled. So the last worker to come back drops
 * what they have all done. */
static void resume_if_idle(ring *ring) {
    if (!ring->resuming || ring->busy > 0)
        return;
    for (int i = 0; i < ring->config.slots; i++)
        ring->slots[i].open = ring->slots[i].done = false;
    ring->laid_out = ring->head;
    ring->paused = ring->resuming = false;
    pthread_cond_signal(&ring->work);
}

static void *work(void *argument) {
    worker *self = argument;
    ring *ring = self->ring;
    reader reader;
    reader_start(&reader, ring->config.dataset);
    pthread_mutex_lock(&ring->lock);
    while (!ring->stopping) {
        resume_if_idle(ring);
        slot *open = ring->paused ? NULL : oldest_open(ring);
        bool can_lay_out = !ring->paused && !ring->laying_out && ring->laid_out < ring->tail;
        /* Laying out is serial and can wait for the device, so it goes first only while there is
         * another worker to get on with the rows. */
        if (can_lay_out && (!open || ring->config.workers > 1))
            lay_out_next(self, &reader);
        else if (open)
            fill_rows(self, open, &reader);
        else
            pthread_cond_wait(&ring->work, &ring->lock);
    }
    pthread_mutex_unlock(&ring->lock);
    reader_stop(&reader);
    return NULL;
}

collate_status ring_create(const ring_config *config, ring **out, collate_error *error) {
    ring *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (ring){.config = *config,
                   .slots = calloc((size_t)config->slots, sizeof *self->slots),
                   .workers = calloc((size_t)config->workers, sizeof *self->workers),
                   .plan_lock = PTHREAD_MUTEX_INITIALIZER,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .work = PTHREAD_COND_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&self->progress, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (!self->slots || !self->workers)
        return FAIL_MEMORY(error);
    for (int i = 0; i < config->slots; i++)
        TRY(assembly_reserve(&self->slots[i].assembly, config->backend, config->spec, error));
    for (int i = 0; i < config->workers; i++) {
        self->workers[i] =
            (worker){self, .workspace = memory_create(config->spec->workspace_bytes)};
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
        else if (last->is_reading)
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
        memory_destroy(ring->workers[i].workspace, ring->config.spec->workspace_bytes);
    for (int i = 0; ring->slots && i < ring->config.slots; i++) {
        assembly_free(&ring->slots[i].assembly);
        collate_batch_release(ring->slots[i].assembly.batch);
    }
    pthread_cond_destroy(&ring->work);
    pthread_cond_destroy(&ring->progress);
    pthread_mutex_destroy(&ring->lock);
    pthread_mutex_destroy(&ring->plan_lock);
    free(ring->workers);
    free(ring->slots);
    free(ring);
}

int ring_queued(const ring *ring) {
    return (int)(ring->tail - ring->head);
}

void ring_push(ring *ring, collate_batch *batch) {
    pthread_mutex_lock(&ring->lock);
    slot *slot = slot_at(ring, ring->tail++);
    slot->assembly.batch = batch;
    slot->done = false;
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
    const slot *slot = slot_at(ring, ring->head);
    struct timespec deadline = deadline_in(fmax(seconds, 0));
    int code = 0;
    pthread_mutex_lock(&ring->lock);
    while ((ring->paused || !slot->done) && code == 0)
        code = seconds < 0 ? pthread_cond_wait(&ring->progress, &ring->lock)
                           : pthread_cond_timedwait(&ring->progress, &ring->lock, &deadline);
    bool done = !ring->paused && slot->done;
    pthread_mutex_unlock(&ring->lock);
    if (!done)
        return COLLATE_TIMEOUT;
    if (slot->error.status != COLLATE_OK && error)
        *error = slot->error;
    return slot->error.status;
}

const assembly *ring_front(const ring *ring) {
    return &slot_at(ring, ring->head)->assembly;
}

void ring_pop(ring *ring) {
    pthread_mutex_lock(&ring->lock);
    slot_at(ring, ring->head++)->assembly.batch = NULL;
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
