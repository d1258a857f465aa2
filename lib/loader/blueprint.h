/* All that a loader settles before it touches a device: the dataset, the tensors, the plan, and the
 * largest batch of each bucket. It is the same on every rank, and must stay where it was made. */
#pragma once

#include "dataset/dataset.h"
#include "loader/spec.h"
#include "plan/state.h"

enum { HELD_BATCHES = 2 }; /* a Python loop still holds one batch while it takes the next */

/* What a record counts for in a budget. The plan goes by stored fields alone, so that a state means
 * the same under any features; this turns such a length into the padded one of `field`. */
typedef struct {
    const batch_spec *spec;
    int field; /* -1 if there is none */
    int64_t least, multiple;
} row_measure;

typedef struct {
    collate_dataset *dataset;
    transforms transforms;
    batch_spec spec;
    length_source lengths; /* its fields are the spec's */
    row_measure length, label;
    plan plan;
    state_terms terms;
    batch_bounds bounds;
    int64_t *longest;       /* those of `bounds` */
    collate_tensor *shapes; /* [bucket][array] */
    size_t array_count;     /* masks included */
} blueprint;

/* Starts from all zeros. Call blueprint_free afterwards, even after a failure. */
collate_status blueprint_make(blueprint *blueprint, const char *path,
                              const collate_options *options, int world_size, collate_error *error);
void blueprint_free(blueprint *blueprint);

/* Its parts, in this order and each in a file of its own. */
collate_status blueprint_augment(blueprint *blueprint, const settings *settings,
                                 collate_error *error);
void blueprint_set_lengths(blueprint *blueprint);
collate_status blueprint_plan(blueprint *blueprint, const settings *settings, int world_size,
                              collate_error *error);
collate_status blueprint_identify(blueprint *blueprint, const settings *settings,
                                  collate_error *error);
collate_status blueprint_bound(blueprint *blueprint, const settings *settings,
                               collate_error *error);

uint64_t blueprint_fingerprint(const blueprint *blueprint);

/* For each field, the longest that it can be in a batch of that bucket. */
static inline const int64_t *blueprint_longest(const blueprint *blueprint, int bucket) {
    return blueprint->longest + (size_t)bucket * blueprint->spec.field_count;
}
