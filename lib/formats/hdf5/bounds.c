#include "formats/hdf5/bounds.h"

#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "formats/hdf5/names.h"

/* A file that only links to others is small, however many records it has. */
#define ALWAYS_BELIEVED_RECORDS (1 << 24)

int bounds_role(const tree *tree, const node *node, size_t *stem) {
    if (node->is_attribute || node->kind != NODE_NUMBERS || !node_is_vector(tree, node))
        return NO_BOUNDS;
    return name_bounds(node_name(tree, node), stem);
}

collate_status bounds_check_count(const hdf5_file *h5, const node *column, collate_error *error) {
    int64_t rows = node_rows(&h5->tree, column);
    if (rows > size_min(INT32_MAX, size_max(h5->bytes, ALWAYS_BELIEVED_RECORDS)))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s claims %" PRId64 " records, too many for a file of %" PRId64 " bytes",
                    NODE_PATH(&h5->tree, column), rows, h5->bytes);
    return COLLATE_OK;
}

/* Beyond what a double counts exactly, a bound sticks at a value that no column reaches. */
static int64_t bound_at(const tree *tree, const node *bounds, int64_t index) {
    return (int64_t)fmax(-0x1p53, fmin(0x1p53, node_number(tree, bounds, index)));
}

/* ---- Pairing ------------------------------------------------------------------------------ */

/* A column of fractions, such as lengths in seconds, is only data. */
static bool is_whole(const tree *tree, const node *bounds) {
    for (int64_t i = 0; dtype_is_float(bounds->dtype) && i < node_rows(tree, bounds); i++)
        if (node_number(tree, bounds, i) != floor(node_number(tree, bounds, i)))
            return false;
    return true;
}

/* Padding is on the second axis, or on the last where the lengths say so, as in [N, 80, T]. */
static int cut_axis(const tree *tree, const leaf *leaf) {
    const node *data = leaf->node;
    if (leaf->offsets || data->ndim < 2 || node_rows(tree, data) != node_rows(tree, leaf->lengths))
        return 0;
    int64_t longest = 0;
    for (int64_t i = 0; i < node_rows(tree, leaf->lengths); i++)
        longest = size_max(longest, bound_at(tree, leaf->lengths, i));
    const int64_t *shape = node_shape(tree, data);
    int last = data->ndim - 1;
    return longest > shape[1] || (longest < shape[1] && longest == shape[last]) ? last : 1;
}

static void attach(const tree *tree, leaf *data, leaf *bounds, int role, const node *scope) {
    *(role == LENGTHS ? &data->lengths : &data->offsets) = bounds->node;
    data->scope = scope;
    data->axis = cut_axis(tree, data);
    bounds->is_bounds = true;
}

static void pair_by_name(const tree *tree, leaf *leaves, int count, leaf *bounds, int role,
                         size_t stem) {
    for (leaf *data = leaves; data < leaves + count; data++) {
        if (node_parent(data->node) != node_parent(bounds->node) ||
            !name_has_stem(node_name(tree, data->node), node_name(tree, bounds->node), stem))
            continue;
        if (data->node->kind == NODE_NUMBERS)
            attach(tree, data, bounds, role, data->node);
        else if (data->node->kind == NODE_RAGGED) /* it knows its own lengths */
            bounds->is_bounds = true;
    }
}

static bool is_free(const tree *tree, const leaf *data, const node *group) {
    size_t stem;
    return data->node->kind == NODE_NUMBERS && node_contains(group, data->node) &&
           (!data->scope || data->scope == group) &&
           bounds_role(tree, data->node, &stem) == NO_BOUNDS;
}

/* Bounds that name no column are for their group's largest, or for one that is called "values". */
static leaf *main_column(const tree *tree, leaf *leaves, int count, const leaf *bounds, int role) {
    const node *group = node_parent(bounds->node);
    leaf *main = NULL;
    for (leaf *data = leaves; data < leaves + count; data++) {
        if (data->node->kind == NODE_RAGGED && node_contains(group, data->node) && role == LENGTHS)
            return NULL;
        if (is_free(tree, data, group) &&
            (!main || node_elements(tree, data->node) > node_elements(tree, main->node)))
            main = data;
    }
    for (leaf *data = leaves; data < leaves + count; data++)
        if (is_free(tree, data, group) && name_is_values(node_name(tree, data->node)))
            return data;
    return main;
}

/* A column that is as long as the main one goes with it, as a mask or a label per frame does. */
static bool goes_with(const tree *tree, const node *data, const leaf *main, const node *bounds) {
    int64_t rows = node_rows(tree, data), entries = node_rows(tree, bounds);
    if (rows != node_rows(tree, main->node))
        return false;
    if (main->axis == 0)
        return rows != entries && rows != entries - 1;
    int64_t steps = node_shape(tree, main->node)[main->axis];
    return data->ndim > 1 && (node_shape(tree, data)[1] == steps ||
                              (main->axis > 1 && node_shape(tree, data)[data->ndim - 1] == steps));
}

static void pair_by_size(const tree *tree, leaf *leaves, int count, leaf *bounds, int role) {
    const node *group = node_parent(bounds->node);
    leaf *main = main_column(tree, leaves, count, bounds, role);
    if (!main || (role == LENGTHS ? main->lengths : main->offsets))
        return;
    attach(tree, main, bounds, role, group);
    for (leaf *data = leaves; data < leaves + count; data++)
        if (is_free(tree, data, group) && goes_with(tree, data->node, main, bounds->node))
            attach(tree, data, bounds, role, group);
}

collate_status bounds_pair(hdf5_file *h5, leaf *leaves, int count, collate_error *error) {
    const tree *tree = &h5->tree;
    size_t stem;
    for (leaf *bounds = leaves; bounds < leaves + count; bounds++) {
        int role = bounds_role(tree, bounds->node, &stem);
        if (role == NO_BOUNDS)
            continue;
        TRY(bounds_check_count(h5, bounds->node, error));
        TRY(hdf5_file_load(h5, bounds->node, error));
        if (stem > 0 && is_whole(tree, bounds->node))
            pair_by_name(tree, leaves, count, bounds, role, stem);
    }
    /* Inner groups first, so that outer bounds get only what those leave. */
    for (int depth = MOST_DEPTH; depth > 0; depth--) {
        for (leaf *bounds = leaves; bounds < leaves + count; bounds++) {
            if (bounds->node->depth != depth || bounds->is_bounds)
                continue;
            int role = bounds_role(tree, bounds->node, &stem);
            if (role != NO_BOUNDS && name_is_general(node_name(tree, bounds->node), stem) &&
                is_whole(tree, bounds->node))
                pair_by_size(tree, leaves, count, bounds, role);
        }
    }
    return COLLATE_OK;
}

/* ---- Cutting ------------------------------------------------------------------------------ */

/* N offsets are starts if the first is 0, and else ends. `next` is where the last record ended. */
static cell cut_one(const tree *tree, const leaf *leaf, int64_t record, int64_t records,
                    int64_t next) {
    cell cut = {leaf->node, next, 0, CUT_RANGE, (uint8_t)leaf->axis};
    const node *offsets = leaf->offsets;
    if (leaf->axis > 0) {
        cut.cut = CUT_ROW;
        cut.first = record;
    }
    if (leaf->lengths) {
        cut.first = offsets ? bound_at(tree, offsets, record) : cut.first;
        cut.length = bound_at(tree, leaf->lengths, record);
    } else if (node_rows(tree, offsets) == records && bound_at(tree, offsets, 0) != 0) {
        cut.length = bound_at(tree, offsets, record) - next;
    } else {
        bool has_end = record + 1 < node_rows(tree, offsets);
        cut.first = bound_at(tree, offsets, record);
        cut.length = (has_end ? bound_at(tree, offsets, record + 1) : node_rows(tree, leaf->node)) -
                     cut.first;
    }
    return cut;
}

static collate_status check_entries(const tree *tree, const node *bounds, int64_t records,
                                    int spare, collate_error *error) {
    if (bounds && (node_rows(tree, bounds) < records || node_rows(tree, bounds) > records + spare))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s has %" PRId64 " entries, but there are %" PRId64 " records",
                    NODE_PATH(tree, bounds), node_rows(tree, bounds), records);
    return COLLATE_OK;
}

collate_status bounds_cut(const hdf5_file *h5, const leaf *leaf, const char *name, table *table,
                          collate_error *error) {
    const tree *tree = &h5->tree;
    const node *bounds = leaf->offsets ? leaf->offsets : leaf->lengths;
    REQUIRE(error, bounds);
    int64_t records = table->keys.count, steps = node_shape(tree, leaf->node)[leaf->axis];
    TRY(check_entries(tree, leaf->lengths, records, 0, error));
    TRY(check_entries(tree, leaf->offsets, records, 1, error));
    node_use(leaf->lengths);
    node_use(leaf->offsets);

    int64_t next = 0, covered = 0;
    for (int64_t record = 0; record < records; record++) {
        cell cut = cut_one(tree, leaf, record, records, next);
        int64_t start = leaf->axis ? 0 : cut.first;
        if (size_add(start, cut.length) > steps)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "record \"%s\": by %s it runs from %" PRId64 " to %" PRId64
                        ", but %s runs from 0 to %" PRId64,
                        string_set_at(&table->keys, record), NODE_PATH(tree, bounds), start,
                        start + cut.length, NODE_PATH(tree, leaf->node), steps);
        next = start + cut.length;
        covered = size_add(covered, cut.length);
        TRY(table_put(table, name, record, cut, error));
    }
    if (leaf->axis == 0 && covered < steps)
        log_message(COLLATE_LOG_WARNING,
                    "%s: %" PRId64 " of the %" PRId64 " entries of %s are in no record, by %s",
                    h5->path, steps - covered, steps, NODE_PATH(tree, leaf->node),
                    NODE_PATH(tree, bounds));
    return COLLATE_OK;
}
