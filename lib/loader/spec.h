/* Which tensors a batch has, given the fields and the options, and how large they can get. */
#pragma once

#include "base/size.h"
#include "dataset/selection.h"
#include "loader/transforms.h"
#include "plan/augment.h"

typedef enum {
    ROLE_ARRAY, /* these two have a block of their own, and are built by a pad_op */
    ROLE_MASK,
    ROLE_NUMBER, /* these are built on the host, and share a block */
    ROLE_LENGTHS,
    ROLE_OFFSETS,
    ROLE_INDEX,
    ROLE_VALID,
    ROLE_GLOBAL_RECORDS,
    ROLE_GLOBAL_LENGTH,
    ROLE_TEXT, /* these stay on the host */
    ROLE_KEY
} tensor_role;

typedef struct {
    char *name;
    tensor_role role;
    collate_dtype dtype;
    size_t field; /* where the role has one */
    pad_layout layout;
    int64_t multiple; /* of the padded length */
    int64_t least;    /* the padded length is at least this */
    int64_t width;    /* elements in one time step */
    uint64_t pad_bits;
    int64_t bytes; /* the most that it can take */
    int64_t at;    /* in the block that it shares */
} tensor_spec;

typedef struct {
    transform *transform; /* that gives the field, or NULL */
    int array;            /* its ROLE_ARRAY tensor, or -1 */
    bool is_read;         /* its stored values are needed */
    bool is_source;       /* of a transform */
    bool is_staged;       /* they go into the stage; set by spec_size */
} field_use;

/* The largest batches that there can be: one for each bucket. */
typedef struct {
    int count;
    const int64_t *rows;    /* [count] */
    const int64_t *longest; /* [count][field], or NULL for the longest of each field */
    bool passes_totals;     /* a batch can hold more than every record and one repeat */
} batch_bounds;

typedef struct {
    /* The stored fields in their places, and then the computed ones. One that replaces a stored
     * field takes its place. */
    collate_field *fields;
    field_choice *choices;
    field_use *uses;
    size_t field_count;
    transforms *transforms; /* borrowed */
    augmentation augment;   /* only a loader crops or resamples */
    int audio;              /* the audio field, or -1 */
    int length_field;       /* or -1 */
    int sort_field;         /* the field that rows are sorted by, or -1 */
    tensor_spec *tensors;
    size_t tensor_count;

    /* Set by spec_size: */
    batch_bounds bounds;
    int64_t rows; /* the most of them */
    bool on_host;
    int64_t name_bytes, number_bytes, text_bytes, stage_bytes;
    int64_t resampled_bytes; /* of a batch, where they have to outlast their worker's turn */

    /* Set by spec_prepare. A worker's workspace holds one stored row, that row resampled, and
     * then what a transform needs. */
    int64_t held_bytes, resampled_row_bytes, workspace_bytes;
} batch_spec;

/* Borrows the fields' names. Call spec_free afterwards, even after a failure. */
collate_status spec_make(batch_spec *spec, const collate_field *stored, size_t count, int audio,
                         transforms *transforms, const settings *settings, collate_error *error);
collate_status spec_add_global_counts(batch_spec *spec, collate_error *error);
/* Borrows the arrays of `bounds`. Overflow gives SIZE_HUGE. */
collate_status spec_size(batch_spec *spec, const batch_bounds *bounds, int64_t longest_key,
                         bool on_host, collate_error *error);
/* The longest that a field can be in any batch of a sized spec. */
int64_t spec_longest(const batch_spec *spec, size_t field);
/* Has the back end make the transforms that a sized spec needs. */
collate_status spec_prepare(batch_spec *spec, const backend *backend, collate_error *error);
void spec_free(batch_spec *spec);

/* An array's position among the fields, or an error that names `option`. */
collate_status spec_find_array(const batch_spec *spec, const char *option, const char *name,
                               int *position, collate_error *error);
/* The shape of an array or a mask whose rows have that largest and total length. */
void spec_set_shape(const batch_spec *spec, const tensor_spec *tensor, int64_t rows,
                    int64_t longest, int64_t sum, collate_tensor *out);

static inline int64_t tensor_padded_length(const tensor_spec *tensor, int64_t longest) {
    return size_round_up(size_max(longest, tensor->least), tensor->multiple);
}

/* The stored field that a field's values come from: itself, unless it is computed. */
static inline size_t spec_source(const batch_spec *spec, size_t field) {
    return spec->uses[field].transform ? spec->uses[field].transform->source : field;
}

/* A record's length in a field, given its length in that field's source. */
static inline int64_t spec_length(const batch_spec *spec, size_t field, int64_t source_length) {
    const transform *transform = spec->uses[field].transform;
    return transform ? transform_length(transform, source_length) : source_length;
}

static inline transform *spec_transform(const batch_spec *spec, const tensor_spec *tensor) {
    return tensor->role == ROLE_ARRAY ? spec->uses[tensor->field].transform : NULL;
}

static inline bool spec_reads_array(const batch_spec *spec, size_t field) {
    return spec->uses[field].is_read && spec->fields[field].ndim > 0;
}

static inline bool role_has_op(tensor_role role) {
    return role <= ROLE_MASK;
}

static inline bool role_is_text(tensor_role role) {
    return role >= ROLE_TEXT;
}

/* On the host, workers write an array's rows in place, unless they would all write to the same
 * cache lines and have nothing to compute. Everything else is built from the stage. */
static inline bool spec_is_direct(const batch_spec *spec, const tensor_spec *tensor) {
    return spec->on_host && tensor->role == ROLE_ARRAY &&
           (tensor->layout != LAYOUT_TIME_MAJOR || spec_transform(spec, tensor));
}
