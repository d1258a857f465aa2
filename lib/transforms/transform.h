/* A transform is host code only. It says how long a record becomes, makes its random draws, and
 * emits the ops that a back end then runs. Each is one file here, and a line in table.c. */
#pragma once

#include <jansson.h>

#include "backend/op.h"
#include "base/random.h"
#include "base/settings.h"
#include "dataset/dataset.h"

/* All that a draw depends on, so that it is the same on any rank and device, in any batch, and
 * after a resume. Where only a length is asked for, `epoch` can be LENGTH_LEAST or LENGTH_MOST. */
typedef struct {
    uint64_t seed;
    int64_t epoch, record;
} draw_key;

static inline random_stream draw_start(const draw_key *key, random_purpose purpose) {
    return random_start(key->seed, key->epoch, key->record, purpose);
}

/* What one record is at one node of a pipeline. */
typedef struct {
    int64_t length;
    int64_t first;    /* at a node that reads: the first stored row of its piece */
    int from, to;     /* `from` stored rows give `to` of these */
    bool is_bypassed; /* the node's op would change nothing, so the row stays its input's */
} row_shape;

/* What transforms are configured from. */
typedef struct {
    const settings *settings;
    const collate_field *fields; /* the stored ones */
    size_t field_count;
    int audio;                      /* or -1 */
    const collate_dataset *dataset; /* NULL for records in memory */
} transform_inputs;

typedef struct pipeline pipeline;
typedef struct transform transform;

/* Only `configure` is required. The others are pure, and any thread may call them. */
typedef struct {
    /* If the options ask for it, adds a transform to the pipeline, and any op that it needs. */
    collate_status (*configure)(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error);
    /* It changes how much of a record there is. Filters go by the length before such transforms,
     * and buckets by the length after the last of them. */
    bool augments;
    /* A record's length after it. It never falls as `length` grows. */
    int64_t (*length)(const transform *self, const draw_key *key, int64_t length);
    /* The worst case the other way: the most rows that `length` rows can be made from. */
    int64_t (*most_input)(const transform *self, int64_t length);
    /* The draws that decide what is read. `row` has its length from before this transform. */
    void (*choose)(const transform *self, const draw_key *key, row_shape *row, row_shape *piece);
    /* The draws that its op needs. The row's lengths are set. */
    void (*draw)(const transform *self, const draw_key *key, clip_row *row, mask_span *masks);
    /* Adds to a saved state's identity what changes lengths; -1 if memory runs out. */
    int (*identify)(const transform *self, json_t *identity);
} transform_type;

/* The head of each type's own struct. */
struct transform {
    const transform_type *type;
    int node;
    op_spec *op; /* that node's, or NULL if it only reads */
};
