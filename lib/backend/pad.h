/* The description of one tensor to build from rows. It is all that a kernel is told. */
#pragma once

#include "collate.h"

#define PAD_ROW_ALIGNMENT 16 /* kernels may read a row's memory out to multiples of this */

typedef enum { LAYOUT_PADDED, LAYOUT_TIME_MAJOR, LAYOUT_PACKED } pad_layout;

typedef struct {
    const char *source; /* its values, in the back end's memory */
    int64_t begin;      /* its first element in the output; not used for time-major */
    int64_t count;      /* elements */
    int64_t dtype;      /* as stored, which can differ between rows */
} pad_row;

typedef struct backend_transform backend_transform;

typedef struct {
    void *out;       /* on a 64-byte boundary */
    int64_t total;   /* elements in `out` */
    int64_t span;    /* elements that one row has with its padding; if packed, the most */
    int64_t width;   /* elements in one time step */
    int64_t rows_at; /* where the pad_row table lies in the stage */
    int64_t row_count;
    uint64_t pad_bits; /* one element of padding, repeated to fill the word */
    collate_dtype dtype;
    pad_layout layout;
    bool audio;                   /* see element_convert */
    bool is_mask;                 /* every element of a row is true, and there is no source */
    backend_transform *transform; /* if not NULL, it computes the rows, from: */
    int64_t clips_at;             /* a clip_row table in the stage */
} pad_op;
