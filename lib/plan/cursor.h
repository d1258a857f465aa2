/* A rank's way through the epochs. It has two ends: the step that the trainer receives next, and,
 * some way ahead, the one that is dealt next. Different threads may move the two. */
#pragma once

#include "plan/dealer.h"
#include "plan/own_batches.h"
#include "plan/state.h"

typedef struct {
    int64_t epoch, step;
} position;

typedef struct {
    const plan *plan;
    int64_t rank;
    /* The trainer's end: */
    position at;
    int64_t steps; /* that this rank has in that epoch */
    schedule schedule;
    dealer counter; /* under a total, since only the order tells the steps */
    /* The dealing end: */
    position dealt;
    dealer dealer;
    /* Both read these: */
    progress earlier;
    schedule resumed; /* of `earlier`'s epoch */
    own_batches own;
} cursor;

/* Borrows the plan. Call cursor_free afterwards, even after a failure. */
collate_status cursor_create(cursor *cursor, const plan *plan, int64_t rank, int64_t epoch,
                             collate_error *error);
void cursor_free(cursor *cursor);

/* Deals the next step, going on into the next epoch that has one. Allocates nothing. */
plan_step cursor_deal(cursor *cursor, recipe *recipe);

/* These move the trainer's end, which a received batch does by counting `at.step` up. */
void cursor_next_epoch(cursor *cursor);
/* Sets `*jumped` if another batch comes next than before. Then call cursor_rewind. */
collate_status cursor_seek(cursor *cursor, position to, bool *jumped, collate_error *error);
/* NULL if memory runs out. */
json_t *cursor_save(cursor *cursor, const state_terms *terms);

/* These must not overlap cursor_deal. They bring the dealing end back to the trainer's. */
void cursor_rewind(cursor *cursor);
/* Swaps `earlier` with the state's. After a failure the trainer's end is where it was. */
collate_status cursor_restore(cursor *cursor, saved_state *saved, collate_error *error);
/* Refuses batches that cannot be those of a restored state. */
collate_status cursor_check_own(const cursor *cursor, const own_batches *own, collate_error *error);
/* Takes them over, and goes to their start, or stays where a restored state was among them.
 * Without any, the epoch is the plan's again. */
void cursor_set_own(cursor *cursor, own_batches *own);

static inline bool cursor_awaits_own(const cursor *cursor) {
    return cursor->at.epoch == cursor->own.epoch && !cursor->own.takes;
}
