/* What all epochs have in common: the records, the buckets, and the rows of each bucket's batches.
 * It is the same on every rank, and nothing in it changes, so any thread may read it.
 *
 *   roster    which records an epoch has          schedule  each step's bucket and rows, by counts
 *   edges     where the buckets end               dealer    the records of those rows
 *   packer    batches under a total
 *   progress  what an epoch has handed out        state     that, as JSON
 *
 * All ranks take a step from the same bucket, a `line` at a time: one row for each rank. Without
 * buckets there is a single one, and that is DistributedSampler's order. */
#pragma once

#include "plan/edges.h"
#include "plan/roster.h"

/* A limit on the rows of a batch times their largest cost, or on the sum of their costs. */
typedef struct {
    int field;     /* -1 if there is no such field */
    int64_t limit; /* 0 for none */
    /* What a row of that length counts for, padding included. It never falls as lengths grow. */
    int64_t (*padded)(const void *context, int64_t length);
    const void *context;
    double quadratic; /* if not 0, a padded length n costs n + n * n / quadratic */
} size_budget;

typedef struct {
    length_source lengths;
    roster_config roster; /* its arrays are needed only by plan_make */
    int64_t world_size;
    int64_t batch_size; /* of a rank; with a budget the most, or 0 for any */
    size_budget length; /* its field is the one that buckets go by */
    size_budget label;  /* has a limit only if `length` does */
    int buckets;        /* 0 for the default */
    int label_buckets;  /* within each of those, if it is 2 or more */
    bool by_total;      /* the budgets limit sums */
    int tail;
    bool drop_last, static_shapes, largest_first;
} plan_config;

typedef struct {
    plan_config config;
    roster roster;
    bool has_buckets; /* asked for, even if there is only one */
    bucket_edges edges;
    int64_t rows[MOST_BUCKETS];   /* the most in a rank's batch */
    int64_t counts[MOST_BUCKETS]; /* the entries of epoch 0 */
    int64_t least_steps;          /* that epochs of differing sizes are stretched to */
    int64_t packed_steps;         /* by_total: those of epoch 0, and */
    uint64_t packing;             /* a checksum of the limits, and of what its entries cost */
    int64_t over_budget;          /* after a failure, the record to blame, or -1 */
} plan;

/* Call plan_free afterwards, even after a failure. */
collate_status plan_make(plan *plan, const plan_config *config, collate_error *error);
void plan_free(plan *plan);

int64_t budget_cost(const size_budget *budget, int64_t length);
/* The longest length that `budget` counts as `size` or less, or -1. */
int64_t budget_longest(const size_budget *budget, int64_t size);

/* The first of the kept records that can be the longest in a field, and that length. */
int64_t plan_longest(const plan *plan, int field, int64_t *longest);
/* `edges` need not be the plan's own. `epoch` can be LENGTH_LEAST or LENGTH_MOST. */
int plan_bucket_of(const plan *plan, const bucket_edges *edges, int64_t take, int64_t epoch);
/* Each bucket's entries in an epoch. It reads every length if epochs differ. */
void plan_count(const plan *plan, int64_t epoch, int64_t *counts);
/* What the entries of a bucket come to, once `tail` has filled or cut the last line. */
int64_t plan_lines(const plan *plan, int64_t entries);
/* The fewest steps that hold those lines, less one that drop_last drops. */
int64_t plan_steps(const plan *plan, int bucket, int64_t lines);
/* Sets `least_steps` from epoch 0: its steps, what its entries come to in full steps, and by how
 * much that varies between epochs. */
void plan_leave_margin(plan *plan, int64_t steps, double filled, double variance);
/* Whether epochs differ, and so much is dropped that one of them could have no step. */
bool plan_can_run_dry(const plan *plan);
/* Equal for two plans of one roster exactly if they deal it into the same batches. */
uint64_t plan_layout(const plan *plan);

static inline bool plan_has_budget(const plan *plan) {
    return plan->config.length.limit > 0;
}

static inline bool plan_varies(const plan *plan) {
    return plan->edges.count > 1 && (plan->roster.varies || plan->config.lengths.vary);
}
