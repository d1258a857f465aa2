#include "formats/hdf5/cell.h"

#include <string.h>

#include "formats/hdf5/object.h"

/* A value as it is stored: [outer, steps, inner] around the axis that varies. */
typedef struct {
    int64_t outer, steps, inner;
} block;

static block block_of(const tree *tree, const cell *cell) {
    const node *node = cell->node;
    if (cell->cut == CUT_HEAP || cell_ndim(cell) == 0)
        return (block){1, cell->length, 1};
    const int64_t *shape = node_shape(tree, node);
    int lead = cell_lead(cell), after = cell->axis + 1;
    block found = {size_product(shape + lead, cell->axis - lead), cell->length,
                   size_product(shape + after, node->ndim - after)};
    /* Only HDF5 can leave out padding that lies between the parts of a value. */
    if (found.outer > 1 && node->place != BEHIND_HDF5)
        found.steps = shape[cell->axis];
    return found;
}

int cell_shape(const tree *tree, const cell *cell, int64_t *shape) {
    const int64_t *stored = node_shape(tree, cell->node);
    int lead = cell_lead(cell), ndim = cell_ndim(cell);
    shape[0] = cell->length;
    if (ndim == 2 && cell->axis > lead && stored[lead] == 1) /* [1, N] is N samples */
        return 1;
    for (int from = lead, to = 1; to < ndim; from++)
        if (from != cell->axis)
            shape[to++] = stored[from];
    return ndim;
}

bool cell_is_transposed(const tree *tree, const cell *cell) {
    return block_of(tree, cell).outer > 1;
}

int64_t cell_bytes(const tree *tree, const cell *cell) {
    block block = block_of(tree, cell);
    return block.outer * block.steps * block.inner * dtype_size(cell->node->dtype);
}

/* In the file, or in the tree's memory. */
static int64_t stored_position(const tree *tree, const cell *cell) {
    const node *node = cell->node;
    if (cell->cut == CUT_HEAP)
        return cell->first;
    int64_t row = size_product(node_shape(tree, node) + 1, node->ndim - 1);
    return node->position + cell->first * row * dtype_size(node->dtype);
}

int64_t cell_position(const tree *tree, const cell *cell) {
    bool in_file = cell->cut == CUT_HEAP || cell->node->place == IN_FILE;
    return in_file && !cell->node->is_swapped && !cell_is_transposed(tree, cell)
               ? stored_position(tree, cell)
               : -1;
}

static collate_status read_stored(hdf5_file *h5, const cell *cell, int64_t bytes, char *into,
                                  collate_error *error) {
    const tree *tree = &h5->tree;
    const node *node = cell->node;
    if (cell->cut == CUT_HEAP || node->place == IN_FILE)
        return file_read_at(h5->fd, into, bytes, stored_position(tree, cell), error);
    if (node->place == IN_MEMORY) {
        memcpy(into, tree->values.data + stored_position(tree, cell), (size_t)bytes);
        return COLLATE_OK;
    }
    int64_t start[COLLATE_MAX_DIMS] = {cell->first}, count[COLLATE_MAX_DIMS];
    memcpy(count, node_shape(tree, node), node->ndim * sizeof *count);
    if (cell->cut == CUT_ROW)
        count[0] = 1;
    if (cell_ndim(cell) > 0)
        count[cell->axis] = cell->length;
    return hdf5_file_read_box(h5, node, start, count, cell->cut != CUT_WHOLE, into, error);
}

/* Inlined with a constant `size`. A few steps at a time keep both sides in the cache. */
SHARED_INLINE void transpose_items(char *restrict into, const char *restrict stored, block block,
                                   int64_t length, int64_t size) {
    enum { TILE = 32 };
    for (int64_t first = 0; first < length; first += TILE)
        for (int64_t part = 0; part < block.outer; part++)
            for (int64_t step = first; step < size_min(first + TILE, length); step++)
                memcpy(into + (step * block.outer + part) * size,
                       stored + (part * block.steps + step) * size, (size_t)size);
}

static void transpose(char *into, const char *stored, block block, int64_t length, int64_t size) {
    switch (size) {
    case 2: transpose_items(into, stored, block, length, 2); break;
    case 4: transpose_items(into, stored, block, length, 4); break;
    default: transpose_items(into, stored, block, length, size);
    }
}

collate_status cell_read(hdf5_file *h5, const cell *cell, buffer *value, buffer *spare,
                         collate_error *error) {
    collate_dtype dtype = cell->node->dtype;
    value->size = 0;
    if (cell->length == 0)
        return buffer_reserve(value, 0, error);
    block block = block_of(&h5->tree, cell);
    int64_t bytes = cell_bytes(&h5->tree, cell), item = block.inner * dtype_size(dtype);
    buffer *stored = block.outer > 1 ? spare : value;
    TRY(buffer_reserve(value, bytes, error));
    TRY(buffer_reserve(stored, bytes, error));
    TRY(read_stored(h5, cell, bytes, stored->data, error));
    if (cell->node->is_swapped)
        swap_bytes(stored->data, dtype, bytes / dtype_size(dtype));
    if (block.outer > 1)
        transpose(value->data, stored->data, block, cell->length, item);
    value->size = cell->length * block.outer * item;
    return COLLATE_OK;
}
