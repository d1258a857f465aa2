#include "convert/pool.h"

#include <stdlib.h>

#include "base/machine.h"
#include "base/size.h"
#include "base/thread.h"
#include "convert/prepare.h"
#include "convert/segments.h"

/* Deep enough for decoding to go on while the writer puts a shard on disk. */
enum { SLOTS = 4096, MOST_BYTES_AHEAD = 64 << 20, MOST_THREADS = 256 };
/* A side that waits is woken for this much work at a time, not for each record. */
enum { WAKE_ITEMS = 32, WAKE_BYTES = 4 << 20 };

/* Items [0, retired) are written, [retired, ready) are loaded, and [ready, claimed) are in work.
 * Item i has slot i % SLOTS. */
struct pool {
    conversion *conversion;
    segments *segments;
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_jobs;
    int64_t count, retired, ready, claimed, bytes_ahead;
    bool lent, stopping;
    int thread_count;
    pthread_t threads[MOST_THREADS];
    bool done[SLOTS];
    job jobs[SLOTS];
};

static bool is_full(const pool *self, int64_t spare_items, int64_t spare_bytes) {
    return self->claimed - self->retired + spare_items >= SLOTS ||
           self->bytes_ahead + spare_bytes >= MOST_BYTES_AHEAD;
}

static void finish_job(pool *self, int64_t index) {
    self->done[index % SLOTS] = true;
    self->bytes_ahead += self->jobs[index % SLOTS].arena.bytes;
    while (self->ready < self->claimed && self->done[self->ready % SLOTS])
        self->done[self->ready++ % SLOTS] = false;
    if (self->ready - self->retired >= WAKE_ITEMS || self->bytes_ahead >= WAKE_BYTES ||
        self->ready == self->count)
        pthread_cond_signal(&self->has_jobs);
}

static void *work(void *context) {
    pool *self = context;
    item **items = BUFFER_ITEMS(self->conversion->items, item *);
    uselocale(self->conversion->locale);
    pthread_mutex_lock(&self->lock);
    while (!self->stopping && self->claimed < self->count) {
        if (is_full(self, 0, 0)) {
            pthread_cond_wait(&self->has_room, &self->lock);
            continue;
        }
        int64_t index = self->claimed++;
        pthread_mutex_unlock(&self->lock);
        job_run(&self->jobs[index % SLOTS], self->conversion, items[index]);
        pthread_mutex_lock(&self->lock);
        finish_job(self, index);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

collate_status pool_start(conversion *run, int64_t first, int64_t end, pool **started,
                          collate_error *error) {
    pool *self = *started = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->conversion = run;
    self->count = end;
    self->retired = self->ready = self->claimed = first;
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->has_room = self->has_jobs = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    int64_t wanted = size_min(size_min(machine_cores(), MOST_THREADS), end - first);
    collate_status status = segments_open(run, first, end, &self->segments, error);
    while (status == COLLATE_OK && self->thread_count < wanted &&
           thread_start(&self->threads[self->thread_count], work, self, error) == COLLATE_OK)
        self->thread_count++;
    if (status == COLLATE_OK && (self->thread_count > 0 || wanted == 0))
        return COLLATE_OK;
    pool_stop(self);
    *started = NULL;
    return error->status;
}

job *pool_next(pool *self) {
    job *previous = &self->jobs[self->retired % SLOTS];
    int64_t freed = self->lent ? previous->arena.bytes : 0;
    if (self->lent)
        job_clear(previous);
    pthread_mutex_lock(&self->lock);
    self->retired += self->lent;
    self->bytes_ahead -= freed;
    self->lent = true;
    if (!is_full(self, WAKE_ITEMS, WAKE_BYTES) || self->ready == self->retired)
        pthread_cond_broadcast(&self->has_room);
    while (self->ready == self->retired)
        pthread_cond_wait(&self->has_jobs, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return &self->jobs[self->retired % SLOTS];
}

void pool_stop(pool *self) {
    if (!self)
        return;
    segments_cancel(self->segments);
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->has_room);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < self->thread_count; i++)
        pthread_join(self->threads[i], NULL);
    for (int64_t i = self->retired; i < self->claimed; i++)
        job_clear(&self->jobs[i % SLOTS]);
    segments_close(self->segments);
    pthread_cond_destroy(&self->has_room);
    pthread_cond_destroy(&self->has_jobs);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
