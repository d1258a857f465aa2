/* Which tensors a batch has, given the fields and the options, and how large they can get. */
#pragma once

#include "backend/pad.h"
#include "dataset/selection.h"

typedef enum {
    ROLE_ARRAY, /* these two have a block of their own, and are built by a pad_op */
    ROLE_MASK,
    ROLE_NUMBER, /* these are built on the host, and share a block */
    ROLE_LENGTHS,
    ROLE_OFFSETS,
    ROLE_INDEX,
    ROLE_VALID,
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
    int64_t width;    /* elements in one time step */
    uint64_t pad_bits;
    int64_t bytes; /* the most that it can take */
    int64_t at;    /* in the block that it shares */
} tensor_spec;

typedef struct {
    const collate_field *fields; /* borrowed */
    const field_choice *choices; /* borrowed */
    size_t field_count;
    int audio;      /* the audio field, or -1 */
    int sort_field; /* the field that rows are sorted by, or -1 */
    tensor_spec *tensors;
    size_t tensor_count;

    /* Set by spec_size: */
    int64_t rows;
    bool on_host;
    int64_t name_bytes, number_bytes, text_bytes, stage_bytes;
} batch_spec;

/* The caller sets the first four members. Call spec_free afterwards, even after a failure. */
collate_status spec_make(batch_spec *spec, const settings *settings, collate_error *error);
/* Sizes it for any `rows` records, of which one may be a repeat. Overflow gives SIZE_HUGE. */
collate_status spec_size(batch_spec *spec, int64_t rows, int64_t longest_key, bool on_host,
                         collate_error *error);
void spec_free(batch_spec *spec);

static inline bool role_has_op(tensor_role role) {
    return role <= ROLE_MASK;
}

static inline bool role_is_text(tensor_role role) {
    return role >= ROLE_TEXT;
}

/* On the host, workers write an array's rows in place, unless they would all write to the same
 * cache lines. Everything else goes through the stage. */
static inline bool spec_is_direct(const batch_spec *spec, const tensor_spec *tensor) {
    return spec->on_host && tensor->role == ROLE_ARRAY && tensor->layout != LAYOUT_TIME_MAJOR;
}
