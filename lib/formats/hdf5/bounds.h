/* Pairing columns with the lengths and offsets that cut them into records. */
#pragma once

#include "formats/hdf5/table.h"

/* A dataset with at least one axis, in a file of columns. */
typedef struct {
    node *node;
    node *lengths, *offsets; /* in memory; either may be NULL */
    const node *scope;       /* what those were meant for: this column, or a group */
    int axis;                /* that they cut: 0 for flat values, more for a padded array */
    bool is_bounds;          /* of another column, and so not a field */
} leaf;

static inline int64_t node_rows(const tree *tree, const node *node) {
    return node_shape(tree, node)[0];
}

/* [N], or [N, 1] as MATLAB has it. */
static inline bool node_is_vector(const tree *tree, const node *node) {
    return node->ndim > 0 && node_elements(tree, node) == node_rows(tree, node);
}

/* LENGTHS, OFFSETS or NO_BOUNDS, by the node's name and shape. */
int bounds_role(const tree *tree, const node *node, size_t *stem);
collate_status bounds_pair(hdf5_file *h5, leaf *leaves, int count, collate_error *error);
/* Refuses a number of records that the file cannot hold, before memory is spent on them. */
collate_status bounds_check_count(const hdf5_file *h5, const node *column, collate_error *error);
/* Puts the cells of a column that has bounds, and checks each against the column. */
collate_status bounds_cut(const hdf5_file *h5, const leaf *leaf, const char *name, table *table,
                          collate_error *error);
