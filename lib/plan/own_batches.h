/* The caller's own batches, which take the plan's place for one epoch. */
#pragma once

#include "plan/roster.h"

typedef struct {
    int64_t epoch; /* or -1 */
    int64_t steps;
    int64_t rank; /* whose batches have this: */
    uint64_t checksum;
    /* These are NULL after a restore, until the caller has given them again. */
    int64_t *takes;
    int64_t *offsets; /* [steps + 1] */
    int *buckets;     /* [steps], for the loader to fill in */
} own_batches;

/* Checks and copies them; the caller sets `rank`. Call own_batches_free afterwards, even after a
 * failure. */
collate_status own_batches_make(own_batches *own, const roster *roster, int64_t epoch,
                                const int64_t *records, const int64_t *sizes, int64_t steps,
                                collate_error *error);
void own_batches_free(own_batches *own);
