/* The steps of an epoch, from its counts: which bucket each one takes from, and how much.
 *
 * A bucket's entries are always taken from the front. So what an epoch has handed out is one number
 * for each bucket, whatever the world size and the batch size were. */
#pragma once

#include "plan/plan.h"

typedef struct {
    int64_t entries, lines, steps;
    int64_t taken; /* of the steps */
    /* Under a total, from the dealer, and valid until that is arranged again: */
    int64_t batches;      /* the fewest that would do */
    const uint32_t *cuts; /* [steps * world size + 1] */
} bucket_share;

typedef struct {
    const plan *plan;
    int64_t epoch;
    /* What is left of a resumed epoch ends where a whole one would, so it starts past step 0. */
    int64_t first, steps;
    int64_t at; /* the step that `taken` is counted up to */
    bucket_share shares[MOST_BUCKETS];
} schedule;

typedef struct {
    int bucket;
    int64_t first, end; /* the entries of the bucket that it hands out */
    int64_t lines;
    int64_t ranks; /* those below this number take it */
    const uint32_t
        *cuts; /* under a total: where each rank's entries begin, and the last one's end */
    bool has_full_shape; /* it is padded to the largest that its bucket can have */
} plan_step;

/* `whole` has each bucket's entries. `left` has those that a resumed epoch has left, or is NULL.
 * Under a total, `batches` has the fewest that hold those. */
void schedule_make(schedule *schedule, const plan *plan, int64_t epoch, const int64_t *whole,
                   const int64_t *left, const int64_t *batches);
/* One fewer than `steps` for some ranks, with tail=uneven and no buckets. */
int64_t schedule_rank_steps(const schedule *schedule, int64_t rank);
/* `step` is from `first` to `steps` - 1. Steps in rising order cost the least. */
plan_step schedule_step(schedule *schedule, int64_t step);
/* The entries of each bucket that the steps before `step` hand out. */
void schedule_received(schedule *schedule, int64_t step, int64_t *counts);
