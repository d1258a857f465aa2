/* A task on rank 0, for which the others wait as long as it shows signs of life. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "group/group.h"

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
} running_task;

static void *run_task(void *argument) {
    running_task *self = argument;
    collate_error cause = {.message = "the task failed"};
    collate_status status = self->task(self->context, &cause);
    if (status < 0)
        error_set(&self->outcome, status, "%s", cause.message);
    self->is_done = true;
    return NULL;
}

static collate_status beat_until_done(collate_group *group, running_task *running, beat *beat,
                                      collate_error *error) {
    while (!beat->is_done) {
        deadline next = deadline_in(fmin(group->timeout / 4, BEAT_SECONDS));
        while (!running->is_done && deadline_pause(&next, 0.02)) {
        }
        beat->is_done = running->is_done;
        if (beat->is_done)
            beat->outcome = running->outcome;
        TRY(collate_group_broadcast(group, beat, sizeof *beat, 0, NULL, error));
    }
    return COLLATE_OK;
}

/* A task cannot be stopped, so even a lost rank is reported only once it has ended. */
static collate_status lead(collate_group *group, running_task *running, beat *beat,
                           collate_error *error) {
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run_task, running);
    if (code != 0) {
        error_set_errno(&running->outcome, code, "cannot start a thread");
        running->is_done = true;
    }
    collate_status status = beat_until_done(group, running, beat, error);
    if (code == 0)
        pthread_join(thread, NULL);
    return status;
}

collate_status collate_group_run_once(collate_group *group, collate_once_fn task, void *context,
                                      collate_error *error) {
    REQUIRE(error, group);
    REQUIRE(error, task);
    TRY(group_check(group, error));
    running_task running = {.task = task, .context = context};
    beat beat = {0};
    collate_status status = COLLATE_OK;
    if (collate_group_is_main(group))
        status = lead(group, &running, &beat, error);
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
