/* Which tensors a batch has, given the fields and the options, and how large they can get. */
#pragma once

#include "base/size.h"
#include "dataset/selection.h"
#include "transforms/pipeline.h"

enum { HELD_ALIGNMENT = 64 }; /* of a row in the scratch or in a workspace */

typedef enum {
    ROLE_ARRAY, /* these three have a block of their own, and are built by an op_call */
    ROLE_POSITIONS,
    ROLE_MASK,
    ROLE_NUMBER, /* these are built on the host, and share a block */
    ROLE_LENGTHS,
    ROLE_OFFSETS,
    ROLE_MAX_LENGTH,
    ROLE_INDEX,
    ROLE_VALID,
    ROLE_GLOBAL_RECORDS,
    ROLE_GLOBAL_LENGTH,
    ROLE_DRAW,
    ROLE_TEXT, /* these stay on the host */
    ROLE_KEY
} tensor_role;

typedef struct {
    char *name;
    tensor_role role;
    collate_dtype dtype;
    size_t field; /* where the role has one */
    const pipeline_draw *draw;
    pad_layout layout;
    int64_t multiple; /* of the padded length */
    int64_t least;    /* the padded length is at least this */
    int64_t width;    /* elements in one time step */
    uint64_t pad_bits;
    int64_t bytes; /* the most that it can take */
    int64_t at;    /* in the block that it shares */
} tensor_layout;

/* What becomes of a node's rows. */
typedef struct {
    int tensor; /* the ROLE_ARRAY tensor that it ends in, or -1 */
    /* Set by layout_size: */
    bool is_staged;       /* its rows outlast their worker's turn */
    int64_t longest, sum; /* of the steps that it makes: for one row, and for a batch */
} node_use;

/* The largest batches that there can be: one for each bucket. */
typedef struct {
    int count;
    int64_t *rows;      /* [count] */
    int64_t *longest;   /* [count][node], or NULL for the longest that each can have */
    bool passes_totals; /* a batch can hold more than every record and one repeat */
    /* [count][node], or NULL: the most that a batch's lengths add up to. It is read only at the
     * nodes that pipeline_origin gives. */
    int64_t *sums;
} batch_bounds;

static inline int64_t *bounds_longest(const batch_bounds *bounds, const pipeline *pipeline,
                                      int bucket) {
    return bounds->longest + (ptrdiff_t)bucket * pipeline->node_count;
}

typedef struct {
    const pipeline *pipeline; /* borrowed */
    collate_field *fields;    /* the pipeline's */
    field_choice *choices;
    size_t field_count;
    node_use *uses;
    int audio;        /* the audio field, or -1 */
    int length_field; /* or -1 */
    int sort_field;   /* the field that rows are sorted by, or -1 */
    tensor_layout *tensors;
    size_t tensor_count;
    bool gpu_decode;

    /* Set by layout_size: */
    batch_bounds bounds;
    int64_t rows; /* the most of them */
    bool on_host;
    int decoded_nodes; /* whose pieces the device may decode */
    int64_t *lengths;  /* [2][node]: the longest, for `bounds` that have none; and work space */
    int64_t name_bytes, number_bytes, text_bytes;
    int64_t piece_bytes, stage_bytes; /* the stage has the pieces, and then the tables */
    int64_t scratch_bytes;            /* on the device, for the rows of staged ops */
    int64_t held_bytes;               /* in a worker's workspace, for the other nodes of one row */

    int64_t workspace_bytes; /* set by layout_prepare: those, and then what an op needs */
} batch_layout;

/* Borrows the fields' names. Call layout_free afterwards, even after a failure. */
collate_status layout_make(batch_layout *layout, const pipeline *pipeline, const settings *settings,
                           collate_error *error);
collate_status layout_add_global_counts(batch_layout *layout, collate_error *error);
/* Applies the option rename, once all tensors are there. */
collate_status layout_rename(batch_layout *layout, const settings *settings, collate_error *error);
/* Borrows the arrays of `bounds`. Overflow gives SIZE_HUGE. */
collate_status layout_size(batch_layout *layout, const batch_bounds *bounds, int64_t longest_key,
                           bool on_host, collate_error *error);
/* The most that a bucket's rows add up to at a node, if none is longer than that. */
int64_t bounds_sum(const batch_bounds *bounds, const pipeline *pipeline, int bucket, int node,
                   int64_t longest);
/* The longest that a field can be in any batch of a sized layout. */
int64_t layout_longest(const batch_layout *layout, size_t field);
/* Has the back end make the instances of ops that a sized layout needs. */
collate_status layout_prepare(batch_layout *layout, pipeline *pipeline, const backend *backend,
                              collate_error *error);
void layout_free(batch_layout *layout);

/* An array's position among the fields, or an error that names `option`. */
collate_status layout_find_array(const batch_layout *layout, const char *option, const char *name,
                                 int *position, collate_error *error);
/* Refuses to go by a field that was not asked for, if only a cropped or sped copy is delivered. */
collate_status layout_check_measure(const batch_layout *layout, const char *option, int field,
                                    collate_error *error);
/* The shape of an array or a mask whose rows have that largest and total length. */
void layout_set_shape(const batch_layout *layout, const tensor_layout *tensor, int64_t rows,
                      int64_t longest, int64_t sum, collate_tensor *out);

static inline int64_t tensor_padded_length(const tensor_layout *tensor, int64_t longest) {
    return size_round_up(size_max(longest, tensor->least), tensor->multiple);
}

/* A field's array, or NULL if it is not delivered. */
static inline const tensor_layout *layout_array(const batch_layout *layout, size_t field) {
    int tensor = layout->uses[layout->pipeline->fields[field].node].tensor;
    return tensor < 0 ? NULL : &layout->tensors[tensor];
}

/* The node whose op writes the tensor, or NULL if it is padded. */
static inline const pipeline_node *layout_writer(const batch_layout *layout,
                                                 const tensor_layout *tensor) {
    if (tensor->role != ROLE_ARRAY)
        return NULL;
    const pipeline_node *node = pipeline_node_of(layout->pipeline, tensor->field);
    return node->writes_tensor ? node : NULL;
}

static inline int layout_node(const batch_layout *layout, size_t field) {
    return layout->pipeline->fields[field].node;
}

static inline bool role_has_op(tensor_role role) {
    return role <= ROLE_MASK;
}

static inline bool role_is_text(tensor_role role) {
    return role >= ROLE_TEXT;
}

/* On the host, workers write an array's rows in place, unless they would all write to the same
 * cache lines and have nothing to compute. Everything else is built from the stage. */
static inline bool layout_is_direct(const batch_layout *layout, const tensor_layout *tensor) {
    return layout->on_host && tensor->role == ROLE_ARRAY &&
           (tensor->layout != LAYOUT_TIME_MAJOR || layout_writer(layout, tensor));
}
