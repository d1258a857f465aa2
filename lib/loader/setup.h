/* All that a loader settles before it touches a device: the dataset, the tensors, the plan, and the
 * largest batch of each bucket. It is the same on every rank, and must stay where it was made. */
#pragma once

#include "dataset/subset.h"
#include "loader/bounds.h"

enum { HELD_BATCHES = 2 }; /* a Python loop still holds one batch while it takes the next */

/* What a record counts for in a budget. The plan goes by the field's basis, so that a state means
 * the same under any features; this turns such a length into the padded one of `field`. */
typedef struct {
    const batch_layout *layout;
    int field; /* -1 if there is none */
    int64_t least, multiple;
} row_measure;

typedef struct {
    collate_dataset *dataset;
    subset subset;
    pipeline pipeline;
    batch_layout layout;
    length_source lengths; /* its fields are the pipeline's nodes */
    row_measure length, label;
    plan plan;
    state_terms terms;
    batch_bounds bounds;
    collate_tensor *shapes; /* [bucket][array] */
    size_t array_count;     /* masks included */
    collate_field *delivered;
    size_t delivered_count;
} setup;

/* Starts from all zeros. Call setup_free afterwards, even after a failure. */
collate_status setup_make(setup *setup, const char *path, const collate_options *options,
                          int world_size, collate_error *error);
/* Fails once damage has been met in the index of the dataset or of a side dataset. */
collate_status setup_check_indexes(const setup *setup, collate_error *error);
/* Whether any of those is at a URL. */
bool setup_is_remote(const setup *setup);
void setup_free(setup *setup);

/* The part that turns the options into a plan, in planning.c. */
collate_status setup_plan(setup *setup, const settings *settings, int world_size,
                          collate_error *error);

/* These move a cursor to a saved state. After a failure the trainer's end is where it was. */
collate_status setup_resume(const setup *setup, cursor *cursor, const char *text,
                            collate_error *error);
/* Does nothing unless the option `resume` is set. */
collate_status setup_resume_by_option(const setup *setup, cursor *cursor, const settings *settings,
                                      collate_error *error);

uint64_t setup_fingerprint(const setup *setup);

/* For each node, the longest that it can be in a batch of that bucket. */
static inline const int64_t *setup_longest(const setup *setup, int bucket) {
    return bounds_longest(&setup->bounds, &setup->pipeline, bucket);
}
