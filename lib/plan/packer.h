/* Cuts a bucket's entries, in their order, into batches whose totals keep the budgets. */
#pragma once

#include "plan/plan.h"

typedef struct {
    const plan *plan;
    /* For the length and the label: the cost of all entries before each. NULL without a limit. */
    int64_t *sums[2];
    uint32_t *cuts;
} packer;

typedef struct {
    int bucket;
    int64_t start, count; /* among the measured entries */
} entry_run;

/* Call packer_free afterwards, even after a failure. */
collate_status packer_create(packer *packer, const plan *plan, collate_error *error);
void packer_free(packer *packer);

void packer_measure(packer *packer, const uint32_t *items, int64_t count, int64_t epoch);
/* Of the limits, and of the costs of a whole epoch that has been measured. */
uint64_t packer_checksum(const packer *packer);
/* The fewest batches that hold them. */
int64_t packer_count(const packer *packer, const entry_run *run);
/* Writes batches + 1 cuts, for batches that are about equally full. If there are too few entries
 * for that many, or too few batches for them, each gets one for as long as they last. */
void packer_cut(const packer *packer, const entry_run *run, int64_t batches, uint32_t *cuts);
