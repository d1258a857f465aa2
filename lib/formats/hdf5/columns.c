/* The layouts in which a dataset holds one field of all records: variable-length rows, a padded
 * array with lengths, flat values with offsets, and rows of one size. They mix freely. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/hdf5/bounds.h"
#include "formats/hdf5/names.h"
#include "formats/native/format.h"

static bool is_column(const node *node) {
    return node_is_dataset(node) && node->kind != NODE_OTHER && node->ndim > 0;
}

static bool is_ragged(const tree *tree, const node *node) {
    return node->kind == NODE_RAGGED && is_column(node) && node_is_vector(tree, node);
}

/* ---- Detection ---------------------------------------------------------------------------- */

/* Whether one of the group's own datasets tells where records end. */
static bool marks_records(const tree *tree, const node *group) {
    size_t stem;
    FOR_EACH_CHILD(child, group) {
        if (is_ragged(tree, child) || bounds_role(tree, child, &stem) != NO_BOUNDS)
            return true;
    }
    return false;
}

static bool is_field_group(const tree *tree, const node *group) {
    FOR_EACH_CHILD(child, group) {
        if (!child->is_attribute && strcmp(node_name(tree, child), "values") == 0)
            return true;
    }
    return name_is_field(node_name(tree, group));
}

static bool has_telling_name(const tree *tree, const node *column) {
    return name_is_field(node_name(tree, column)) || name_is_values(node_name(tree, column));
}

/* Records of one size also agree in their first axis, but they are alike and named like keys. */
static bool has_even_columns(const tree *tree, const node *top) {
    const node *first = NULL, *largest = NULL;
    bool has_rows = false, has_name = false, are_even = true, are_alike = true;
    FOR_EACH_CHILD(child, top) {
        const char *name = node_name(tree, child);
        if (node_is_dataset(child) && child->ndim == 0 && name_is_field(name))
            return false; /* a single label: this group is one record */
        if (!is_column(child) || name_is_statistic(name))
            continue;
        first = first ? first : child;
        if (!largest || node_elements(tree, child) > node_elements(tree, largest))
            largest = child;
        has_rows |= child->ndim > 1 || (child->kind == NODE_TEXT && node_rows(tree, child) > 1);
        has_name |= has_telling_name(tree, child);
        are_even &= node_rows(tree, child) == node_rows(tree, first);
        are_alike &= child->ndim == first->ndim;
    }
    if (!has_rows)
        return false;
    /* In an inner group, a "feats" and a "label" of different lengths are one record's. */
    return are_even ? has_name || !are_alike
                    : top->depth == 0 && largest->ndim > 1 && has_telling_name(tree, largest);
}

bool columns_detect(const tree *tree, const node *top) {
    int64_t count = 0;
    FOR_EACH_BELOW(at, top) {
        count += is_column(at);
    }
    if (count > MOST_FIELDS)
        return false;
    FOR_EACH_CHILD(child, top) {
        if (child->kind == NODE_GROUP && is_field_group(tree, child) && marks_records(tree, child))
            return true;
    }
    return marks_records(tree, top) || has_even_columns(tree, top);
}

/* ---- Counting the records ----------------------------------------------------------------- */

typedef struct {
    hdf5_file *h5;
    const tree *tree;
    const node *top;
    table *table;
    leaf *leaves;
    int count;
} columns;

#define FOR_EACH_LEAF(at, self)                                                                    \
    for (leaf *at = (self)->leaves; at < (self)->leaves + (self)->count; at++)

static bool is_uncut(const leaf *leaf) {
    return !leaf->is_bounds && !leaf->lengths && !leaf->offsets;
}

/* N + 1 offsets are usual, but some files leave out the first or the last. */
static int64_t count_by_offsets(const columns *self, const node *offsets) {
    int64_t entries = node_rows(self->tree, offsets);
    bool some_match = false;
    FOR_EACH_LEAF(at, self) {
        if (is_uncut(at) && node_rows(self->tree, at->node) == entries - 1)
            return entries - 1;
        some_match |= is_uncut(at) && node_rows(self->tree, at->node) == entries;
    }
    if (entries == 0 || node_number(self->tree, offsets, 0) != 0)
        return entries;
    /* Offsets that span all values are complete, whatever another column says. */
    FOR_EACH_LEAF(at, self) {
        if (at->offsets == offsets && node_number(self->tree, offsets, entries - 1) >=
                                          (double)node_rows(self->tree, at->node))
            return entries - 1;
    }
    return some_match ? entries : entries - 1;
}

static collate_status count_records(const columns *self, int64_t *records, collate_error *error) {
    const node *counter = NULL, *offsets = NULL, *largest = NULL;
    FOR_EACH_LEAF(at, self) {
        if (!counter)
            counter = is_ragged(self->tree, at->node) ? at->node : at->lengths;
        if (!offsets)
            offsets = at->offsets;
        if (!largest || node_elements(self->tree, at->node) > node_elements(self->tree, largest))
            largest = at->node;
    }
    *records = 0;
    if (!counter && offsets) {
        *records = count_by_offsets(self, offsets);
    } else if (counter || largest) {
        TRY(bounds_check_count(self->h5, counter ? counter : largest, error));
        *records = node_rows(self->tree, counter ? counter : largest);
    }
    return *records ? COLLATE_OK : FAIL(error, COLLATE_ERROR_DATA, "it holds no records");
}

/* ---- Filling the table -------------------------------------------------------------------- */

static collate_status wrong_rows(const tree *tree, const node *column, int64_t records,
                                 collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA,
                "%s has %" PRId64 " entries, but there are %" PRId64 " records",
                NODE_PATH(tree, column), node_rows(tree, column), records);
}

static node *key_column(const columns *self) {
    FOR_EACH_CHILD(child, self->top) {
        if (child->kind == NODE_TEXT && is_column(child) && node_is_vector(self->tree, child) &&
            name_is_key(node_name(self->tree, child)))
            return child;
    }
    return NULL;
}

static collate_status add_keys(const columns *self, node *keys, int64_t records,
                               collate_error *error) {
    if (keys && node_rows(self->tree, keys) != records)
        return wrong_rows(self->tree, keys, records, error);
    if (keys)
        TRY(hdf5_file_load(self->h5, keys, error));
    node_use(keys);
    const char *stored = keys ? self->tree->values.data + keys->position : NULL;
    for (int64_t i = 0, record; i < records; i++) {
        char position[24];
        if (!stored)
            snprintf(position, sizeof position, "%" PRId64, i);
        TRY(table_add_key(self->table, stored ? stored : position, &record, error));
        if (record != i)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "records %" PRId64 " and %" PRId64 " have the same key, \"%s\"", record, i,
                        string_set_at(&self->table->keys, record));
        if (stored)
            stored += strlen(stored) + 1;
    }
    return COLLATE_OK;
}

static collate_status put_ragged(const columns *self, node *column, const char *name,
                                 collate_error *error) {
    int64_t records = self->table->keys.count;
    heap_row *rows = calloc((size_t)records, sizeof *rows);
    if (!rows)
        return FAIL_MEMORY(error);
    collate_status status = hdf5_file_find_rows(self->h5, column, rows, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", NODE_PATH(self->tree, column));
    for (int64_t i = 0; i < records && status == COLLATE_OK; i++) {
        cell row = {column, size_max(rows[i].position, 0), rows[i].length, CUT_HEAP, 0};
        status = table_put(self->table, name, i, row, error);
    }
    free(rows);
    return status;
}

static collate_status put_rows(const columns *self, node *column, const char *name,
                               collate_error *error) {
    int64_t text_at = column->position;
    for (int64_t i = 0; i < self->table->keys.count; i++) {
        cell row = {column, i, OPEN_LENGTH, CUT_ROW, 1};
        if (column->kind == NODE_TEXT) {
            row.first = text_at;
            text_at += (int64_t)strlen(self->tree->values.data + text_at) + 1;
        }
        TRY(table_put(self->table, name, i, row, error));
    }
    return COLLATE_OK;
}

/* One read for a column of labels, rather than one for each record. */
static collate_status load_if_short(const columns *self, node *column, collate_error *error) {
    int64_t most = size_min(FORMAT_SHORT_BYTES * self->table->keys.count, MOST_VALUE_BYTES);
    return column->kind == NODE_TEXT || node_bytes(self->tree, column) <= most
               ? hdf5_file_load(self->h5, column, error)
               : COLLATE_OK;
}

static collate_status put_column(const columns *self, const leaf *leaf, collate_error *error) {
    const tree *tree = self->tree;
    node *column = leaf->node;
    int64_t records = self->table->keys.count;
    const char *own_name = node_name(tree, column);
    /* "audio/values" with "audio/offsets" is the field "audio". */
    bool is_named_by_group =
        !is_uncut(leaf) && name_is_values(own_name) && node_parent(column) != self->top;
    node_path name =
        node_path_from(tree, self->top, is_named_by_group ? node_parent(column) : column, '.');
    if (!is_uncut(leaf)) {
        TRY(load_if_short(self, column, error));
        return bounds_cut(self->h5, leaf, name.text, self->table, error);
    }
    /* What stays unused, such as a mean or a list of classes, is reported as left out. */
    if (node_rows(tree, column) != records)
        return name_is_field(own_name) || is_ragged(tree, column)
                   ? wrong_rows(tree, column, records, error)
                   : COLLATE_OK;
    if (column->kind != NODE_NUMBERS && !node_is_vector(tree, column))
        return COLLATE_OK;
    if (column->kind == NODE_RAGGED)
        return put_ragged(self, column, name.text, error);
    TRY(load_if_short(self, column, error));
    return put_rows(self, column, name.text, error);
}

static collate_status read_leaves(const columns *self, collate_error *error) {
    int64_t records;
    TRY(bounds_pair(self->h5, self->leaves, self->count, error));
    TRY(count_records(self, &records, error));
    node *keys = key_column(self);
    TRY(add_keys(self, keys, records, error));
    FOR_EACH_LEAF(at, self) {
        if (!at->is_bounds && at->node != keys)
            TRY(put_column(self, at, error));
    }
    return COLLATE_OK;
}

collate_status columns_read(hdf5_file *h5, node *top, table *table, collate_error *error) {
    columns self = {h5, &h5->tree, top, table, calloc(MOST_FIELDS, sizeof(leaf)), 0};
    if (!self.leaves)
        return FAIL_MEMORY(error);
    FOR_EACH_BELOW(at, top) {
        if (is_column(at) && self.count < MOST_FIELDS)
            self.leaves[self.count++].node = at;
    }
    collate_status status = read_leaves(&self, error);
    free(self.leaves);
    return status;
}
