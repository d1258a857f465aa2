#include "formats/hdf5/tree.h"

#include <stdio.h>

#include "base/convert.h"

const char *node_name(const tree *tree, const node *node) {
    return string_set_at(&tree->words, node->name);
}

node_path node_path_from(const tree *tree, const node *top, const node *last, char separator) {
    const node *chain[MOST_DEPTH + 2];
    int count = 0;
    for (const node *at = last; at != top && at->to_parent; at = node_parent(at))
        chain[count++] = at;

    node_path path;
    size_t used = 0;
    memcpy(path.text, top ? "\0" : "/", 2);
    while (count-- > 0 && used < MOST_PATH_BYTES) {
        if (used > 0 || !top)
            path.text[used++] = separator;
        used += (size_t)snprintf(path.text + used, sizeof path.text - used, "%s",
                                 node_name(tree, chain[count]));
    }
    return path;
}

const char *node_contents(const tree *tree, const node *node) {
    switch (node->kind) {
    case NODE_TEXT: return "a list of strings";
    case NODE_RAGGED: return "a list of variable-length arrays";
    case NODE_OTHER: return string_set_at(&tree->words, node->detail);
    default: return "numbers";
    }
}

double node_number(const tree *tree, const node *node, int64_t index) {
    const char *values = tree->values.data + node->position;
    return element_as_double(element_load(values, node->dtype, index), node->dtype);
}

void node_use(node *used) {
    for (node *at = used; at && !at->is_used; at = node_parent(at))
        at->is_used = true;
}

void tree_free(tree *tree) {
    buffer_free(&tree->nodes);
    buffer_free(&tree->shapes);
    buffer_free(&tree->values);
    string_set_free(&tree->words);
}
