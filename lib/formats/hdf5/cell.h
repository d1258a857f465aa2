/* One record's value of one field: a part of a node. */
#pragma once

#include "formats/hdf5/file.h"

enum {
    CUT_WHOLE, /* the whole node */
    CUT_ROW,   /* entry `first` of its first axis */
    CUT_RANGE, /* `length` entries of its first axis, from `first` on */
    CUT_HEAP   /* `length` elements at byte `first` of the file */
};

#define OPEN_LENGTH (-1) /* all of an axis that is yet to be chosen */

typedef struct cell {
    node *node;     /* NULL if the record lacks the field */
    int64_t first;  /* for text, its position in the tree's memory */
    int64_t length; /* along `axis`, past which there may be padding */
    uint8_t cut;
    uint8_t axis; /* of the node: the one that varies between records, and is delivered first */
} cell;

/* The node's first axis that is part of the value. */
static inline int cell_lead(const cell *cell) {
    return cell->cut == CUT_ROW;
}

static inline int cell_ndim(const cell *cell) {
    return cell->cut == CUT_HEAP ? 1 : cell->node->ndim - cell_lead(cell);
}

/* The shape that is delivered, and its number of axes. */
int cell_shape(const tree *tree, const cell *cell, int64_t *shape);
/* Whether delivering it moves elements. */
bool cell_is_transposed(const tree *tree, const cell *cell);
/* Its position if it lies in the file just as it is delivered, or -1. */
int64_t cell_position(const tree *tree, const cell *cell);
/* The memory that reading it takes. */
int64_t cell_bytes(const tree *tree, const cell *cell);

/* Fills `value` with the numbers as they are delivered, in the node's type. Any thread may call
 * it, with buffers of its own. */
collate_status cell_read(hdf5_file *h5, const cell *cell, buffer *value, buffer *spare,
                         collate_error *error);
