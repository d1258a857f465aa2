/* What an HDF5 file holds, as plain data: its groups, datasets and attributes, in h5py's order.
 * Layouts are worked out on the tree, so only values have to come from HDF5 afterwards. */
#pragma once

#include "base/dtype.h"
#include "base/size.h"
#include "base/string_set.h"

enum { MOST_DEPTH = 32, MOST_PATH_BYTES = 1023 };
#define MOST_VALUE_BYTES ((int64_t)1 << 32) /* of what is read or decoded in one piece */
#define CLASS_SEPARATOR '\x1f'

enum { NODE_GROUP, NODE_NUMBERS, NODE_TEXT, NODE_RAGGED /* rows of any length */, NODE_OTHER };
enum { BEHIND_HDF5, IN_FILE, IN_MEMORY };

/* Nodes lie in one array, each followed by its attributes and then by its members. */
typedef struct {
    int64_t position; /* in the file or in the tree's `values`, as `place` says */
    int64_t shape_at; /* in the tree's `shapes` */
    int32_t name;     /* in the tree's `words` */
    int32_t detail;   /* the same, or -1: what a NODE_OTHER is, or the names of an enum */
    int32_t to_parent, span;
    int32_t sample_rate; /* that a child of this node states, or 0 */
    uint8_t kind, place, dtype, ndim, depth;
    bool is_attribute;
    bool is_swapped;   /* big-endian, unless it is in memory */
    bool is_converted; /* of a type that only HDF5 can turn into `dtype` */
    bool is_unwritten;
    bool is_elsewhere; /* in another file, by an external link or as a virtual dataset */
    bool is_used;      /* by a field, or else it is reported as left out */
} node;

typedef struct {
    buffer nodes, shapes;
    buffer values; /* numbers as they are in memory, and text with its zero bytes */
    string_set words;
} tree;

#define FOR_EACH_CHILD(child, parent)                                                              \
    for (node *child = (node *)(parent) + 1; child < (parent) + (parent)->span;                    \
         child += child->span)
#define FOR_EACH_BELOW(below, top)                                                                 \
    for (node *below = (node *)(top) + 1; below < (top) + (top)->span; below++)

typedef struct {
    char text[MOST_PATH_BYTES + 1];
} node_path;

static inline node *tree_root(const tree *tree) {
    return BUFFER_ITEMS(tree->nodes, node);
}

static inline node *node_parent(const node *child) {
    return child->to_parent ? (node *)child - child->to_parent : NULL;
}

static inline bool node_contains(const node *top, const node *below) {
    return below >= top && below < top + top->span;
}

static inline bool node_is_dataset(const node *node) {
    return node->kind != NODE_GROUP && !node->is_attribute;
}

static inline const int64_t *node_shape(const tree *tree, const node *node) {
    return BUFFER_ITEMS(tree->shapes, int64_t) + node->shape_at;
}

static inline int64_t node_elements(const tree *tree, const node *node) {
    return size_product(node_shape(tree, node), node->ndim);
}

static inline int64_t node_bytes(const tree *tree, const node *node) {
    return size_mul(node_elements(tree, node), dtype_size(node->dtype));
}

const char *node_name(const tree *tree, const node *node);
/* The names from below `top` down to the node. With no `top`, the path from the root. */
node_path node_path_from(const tree *tree, const node *top, const node *node, char separator);
#define NODE_PATH(tree, node) (node_path_from(tree, NULL, node, '/').text)
/* What a node that cannot become a field is, as in "it holds ...". */
const char *node_contents(const tree *tree, const node *node);
/* One element of numbers that are in memory. */
double node_number(const tree *tree, const node *node, int64_t index);
/* Marks the node and the groups above it. */
void node_use(node *node);
void tree_free(tree *tree);
