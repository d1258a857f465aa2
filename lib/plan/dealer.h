/* Puts an epoch's records in order, and deals each step's to the ranks. For one thread at a time.
 * After dealer_create it allocates nothing. */
#pragma once

#include "plan/packer.h"
#include "plan/progress.h"
#include "plan/recipe.h"
#include "plan/schedule.h"

typedef struct {
    const plan *plan;
    schedule schedule;            /* its epoch is -1 until one is arranged */
    uint32_t *records;            /* the epoch's items, one bucket after another */
    int64_t starts[MOST_BUCKETS]; /* of each bucket, in `records` */

    /* Only with several buckets: */
    uint32_t *ungrouped;
    uint8_t *buckets; /* of each item, in `buckets_epoch` */
    int64_t buckets_epoch;

    packer packer; /* only under a total */
} dealer;

/* Completes a plan. Under a total, only the order of an epoch tells its steps. */
collate_status dealer_try_plan(plan *plan, collate_error *error);

/* Borrows the plan. Call dealer_free afterwards, even after a failure. */
collate_status dealer_create(dealer *dealer, const plan *plan, collate_error *error);
void dealer_free(dealer *dealer);

/* Leaves out what `earlier` has received, if that is of this epoch. False if it counts records
 * that the epoch does not have. */
bool dealer_arrange(dealer *dealer, int64_t epoch, const progress *earlier);
/* Lists a rank's rows of a step of the arranged epoch, without their lengths. */
void dealer_deal(const dealer *dealer, const plan_step *step, int64_t rank, recipe *recipe);
/* The records of a step's valid rows on all ranks, and the sum of their lengths in a field. */
int64_t dealer_global_records(const dealer *dealer, const plan_step *step);
int64_t dealer_global_length(const dealer *dealer, const plan_step *step, int field);
