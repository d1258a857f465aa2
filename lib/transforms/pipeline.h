/* A list of transforms, the ops that they have emitted, and the walks over that list.
 *
 * A node is one array of a record on its way to the batch. Node i reads stored field i, and each
 * later one is an op on an earlier one. Every field ends at a node:
 *
 *   read audio ── resample ──┬────────────── audio        speed, and then crop, act on `resample`
 *                            └── features ── feats        masks act on `features`
 */
#pragma once

#include "backend/backend.h"
#include "transforms/transform.h"

enum { MOST_TRANSFORMS = 64 };

typedef struct {
    int input;           /* -1 if it reads */
    int source;          /* the stored field that it all comes from */
    int field;           /* that it gives, or gave until a later node took over */
    uint64_t transforms; /* a bit for each on the way here */
    bool is_needed;
    const char *name; /* of what the op computes, for messages */
    op_spec *op;
    op_instance *instance; /* for the sizes in `op`, or NULL */
    /* If not 0, the op cuts or fills its input to that many rows, which give `fixed_length`. */
    int64_t fixed_input, fixed_length;
    const char *fixed_by; /* the option that makes it so */
} pipeline_node;

typedef struct {
    int node;
    double rate;            /* in rows a second; 0 unless it is known to run along time */
    collate_field computed; /* it has no name where the field is of its source's type and width */
} pipeline_field;

/* The stored fields are in their places, and the computed ones follow. One that replaces a stored
 * field takes its place. All zeros is a pipeline that can be freed. */
struct pipeline {
    uint64_t seed;
    pipeline_field *fields;
    pipeline_node *nodes;
    transform *transforms[MOST_TRANSFORMS];
    size_t field_count;
    int node_count, transform_count;
    int audio;
    bool lengths_vary; /* between epochs */
    struct {
        const char *option; /* NULL if no stored field is moved in time */
        int field;
        bool is_cut;
    } moved;
    const backend *backend; /* of the instances */
};

/* Configures the transforms that the options ask for. Call pipeline_free even after a failure. */
collate_status pipeline_make(pipeline *pipeline, const transform_inputs *inputs,
                             collate_error *error);
void pipeline_free(pipeline *pipeline);
/* Whether the options compute or change this field, so that it is not delivered as it is stored. */
bool pipeline_would_compute(const settings *settings, const char *name);
/* Refuses an option that no transform would read. */
collate_status pipeline_check_options(const settings *settings, collate_error *error);

/* ---- For transforms, as they are configured ----------------------------------------------- */

/* Starts with a node for each stored field. */
collate_status pipeline_start(pipeline *pipeline, const transform_inputs *inputs,
                              collate_error *error);
/* Adds an op on field `input` that gives field `output`, whose op_spec the caller then fills in. */
collate_status pipeline_emit(pipeline *pipeline, op_kind kind, const char *name, int input,
                             int output, collate_error *error);
/* Adds a transform that acts on the field as it is now. `*added` is `size` bytes of zeros. */
collate_status pipeline_add(pipeline *pipeline, const transform_type *type, size_t size, int field,
                            void *added, collate_error *error);
/* The place of a field that an op is to give, which is a new one unless a stored field has it. */
int pipeline_add_field(pipeline *pipeline, const transform_inputs *inputs, const char *name);

/* ---- The walks ---------------------------------------------------------------------------- */

/* Marks the nodes that a field comes through. */
void pipeline_need(pipeline *pipeline, size_t field);
/* Fills in each field, with upper bounds for its lengths. */
void pipeline_describe(const pipeline *pipeline, const collate_field *stored,
                       collate_field *fields);
/* A record's length in a field. `epoch` can be any of the LENGTH_ values of plan/lengths.h. */
int64_t pipeline_length(const pipeline *pipeline, size_t field, int64_t epoch, int64_t record,
                        int64_t stored_length);
/* The same from the length that the field's source has once it is augmented. */
int64_t pipeline_derive(const pipeline *pipeline, size_t field, int64_t source_length);
/* The most that a node on the way to such a source can hold, for that length of the source. */
int64_t pipeline_most_before(const pipeline *pipeline, int node, int64_t source_length);
bool pipeline_augments(const pipeline *pipeline, size_t field);
/* Given the whole stored lengths at the nodes that read, gives the shapes at all needed nodes. */
void pipeline_choose(const pipeline *pipeline, int64_t epoch, int64_t record, row_shape *shapes);
void pipeline_draw(const pipeline *pipeline, int node, int64_t epoch, int64_t record, clip_row *row,
                   mask_span *masks);
/* -1 if memory runs out. */
int pipeline_identify(const pipeline *pipeline, json_t *identity);

/* Makes sure of an instance of a node's op for that many rows, of that largest and total length. */
collate_status pipeline_reserve(pipeline *pipeline, int node, const backend *backend, int64_t rows,
                                int64_t longest, int64_t sum, collate_error *error);

static inline pipeline_node *pipeline_node_of(const pipeline *pipeline, size_t field) {
    return &pipeline->nodes[pipeline->fields[field].node];
}

/* The stored field that a field's values come from: itself, unless it is computed. */
static inline size_t pipeline_source(const pipeline *pipeline, size_t field) {
    return (size_t)pipeline_node_of(pipeline, field)->source;
}

/* Whether its op writes a tensor itself, in any float type and layout. Other nodes are padded. */
static inline bool node_writes_tensor(const pipeline_node *node) {
    return node->op && node->op->kind != OP_RESAMPLE;
}
