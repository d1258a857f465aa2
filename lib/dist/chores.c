/* What training programs do with collectives again and again. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "dist/group.h"

#define BEAT_SECONDS 1.0 /* between rank 0's signs of life, unless the timeout is short */

/* What rank 0 broadcasts, until it is done. */
typedef struct {
    int32_t is_done;
    collate_error outcome;
} beat;

typedef struct {
    collate_once_fn task;
    void *context;
    collate_error outcome;
    atomic_bool is_done;
} errand;

static void *run_errand(void *argument) {
    errand *self = argument;
    collate_error cause = {.message = "the task failed"};
    collate_status status = self->task(self->context, &cause);
    if (status < 0)
        error_set(&self->outcome, status, "%s", cause.message);
    self->is_done = true;
    return NULL;
}

static collate_status beat_until_done(collate_group *group, errand *errand, beat *beat,
                                      collate_error *error) {
    while (!beat->is_done) {
        deadline next = deadline_in(fmin(group->timeout / 4, BEAT_SECONDS));
        while (!errand->is_done && deadline_pause(&next, 0.02)) {
        }
        beat->is_done = errand->is_done;
        if (beat->is_done)
            beat->outcome = errand->outcome;
        TRY(collate_group_broadcast(group, beat, sizeof *beat, 0, NULL, error));
    }
    return COLLATE_OK;
}

/* A task cannot be stopped, so even a lost rank is reported only once it has ended. */
static collate_status lead(collate_group *group, errand *errand, beat *beat, collate_error *error) {
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run_errand, errand);
    if (code != 0) {
        error_set_errno(&errand->outcome, code, "cannot start a thread");
        errand->is_done = true;
    }
    collate_status status = beat_until_done(group, errand, beat, error);
    if (code == 0)
        pthread_join(thread, NULL);
    return status;
}

collate_status collate_group_run_once(collate_group *group, collate_once_fn task, void *context,
                                      collate_error *error) {
    REQUIRE(error, group);
    REQUIRE(error, task);
    TRY(group_check(group, error));
    errand errand = {.task = task, .context = context};
    beat beat = {0};
    collate_status status = COLLATE_OK;
    if (collate_group_is_main(group))
        status = lead(group, &errand, &beat, error);
    while (status == COLLATE_OK && !beat.is_done)
        status = collate_group_broadcast(group, &beat, sizeof beat, 0, NULL, error);
    if (status != COLLATE_OK)
        error_prefix(error, "while rank 0 ran its task");
    TRY(status);
    status = beat.outcome.status;
    if (status == COLLATE_OK)
        return status;
    return FAIL(error, status, "%s%.*s", collate_group_is_main(group) ? "" : "rank 0 failed: ",
                (int)sizeof beat.outcome.message, beat.outcome.message);
}

typedef struct {
    uint64_t fingerprint;
    int64_t epoch, step;
} reading;

static collate_status compare_readings(const collate_bytes *parts, int count,
                                       collate_error *error) {
    const reading *first = parts[0].data;
    rank_list plans = {0}, places = {0};
    for (int rank = 1; rank < count; rank++) {
        const reading *other = parts[rank].data;
        if (parts[rank].size != sizeof *other || other->fingerprint != first->fingerprint)
            rank_list_add(&plans, rank);
        else if (other->epoch != first->epoch || other->step != first->step)
            rank_list_add(&places, rank);
    }
    if (plans.count > 0)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "the dataset or the plan of %s %s differs from rank 0's. Give every rank the "
                    "same files, seed and batch options.",
                    rank_list_noun(&plans), plans.text);
    if (places.count > 0)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "the position of %s %s differs from rank 0's, which is epoch %" PRId64
                    ", step %" PRId64,
                    rank_list_noun(&places), places.text, first->epoch, first->step);
    return COLLATE_OK;
}

collate_status collate_group_check_loader(collate_group *group, const collate_loader *loader,
                                          collate_error *error) {
    REQUIRE(error, group);
    REQUIRE(error, loader);
    const collate_stats *stats = collate_loader_stats(loader);
    reading own = {collate_loader_fingerprint(loader), stats->epoch, stats->step};
    collate_bytes *parts;
    TRY(group_gather(group, &own, sizeof own, &parts, error));
    collate_status status = compare_readings(parts, group->member.world_size, error);
    free(parts);
    return status;
}
