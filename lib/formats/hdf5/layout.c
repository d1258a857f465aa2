/* Telling a file's layout, and reading those in which each record has objects of its own. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "formats/hdf5/names.h"
#include "formats/hdf5/table.h"

/* What the links of a group are like. */
typedef struct {
    int64_t links, groups;
    int64_t usual;    /* named like fields */
    int64_t numbered; /* named like keys: with a digit */
    node *first;
} members;

static members members_of(const tree *tree, const node *group) {
    members found = {0};
    FOR_EACH_CHILD(child, group) {
        if (child->is_attribute)
            continue;
        if (!found.links++)
            found.first = child;
        found.groups += child->kind == NODE_GROUP;
        found.usual += name_is_field(node_name(tree, child));
        found.numbered += strpbrk(node_name(tree, child), "0123456789") != NULL;
    }
    return found;
}

/* Puts a node and all that is below it, under their dotted names from `top` on. */
static collate_status put_nodes(const tree *tree, node *first, const node *top, const char *prefix,
                                table *table, int64_t record, collate_error *error) {
    node_use(first);
    for (node *at = first; at < first + first->span; at++) {
        if (at->kind == NODE_GROUP)
            continue;
        node_path below = node_path_from(tree, top, at, '.');
        char name[2 * sizeof below.text];
        char *end = stpcpy(name, prefix);
        stpcpy(*prefix && at != top ? stpcpy(end, ".") : end, below.text);
        cell whole = {.node = at, .length = OPEN_LENGTH};
        if (at->kind == NODE_TEXT)
            whole.first = at->position;
        TRY(table_put(table, name, record, whole, error));
    }
    return COLLATE_OK;
}

/* ---- A dataset or a group per record ------------------------------------------------------ */

static bool is_array(const node *node) {
    return node->kind == NODE_NUMBERS && !node->is_attribute && node->ndim > 0;
}

/* Files keep such arrays as "labels" and "mean" beside their records. */
static bool is_record_array(const tree *tree, const node *node) {
    return is_array(node) && !name_is_field(node_name(tree, node)) &&
           !name_is_statistic(node_name(tree, node));
}

static bool has_link(const node *group, const node *like) {
    FOR_EACH_CHILD(child, group) {
        if (like && child->name == like->name && !child->is_attribute)
            return true;
    }
    return false;
}

/* A record's members have the names of fields, or at least those of another record's members. */
static bool looks_like_record(const tree *tree, const node *group, const node *neighbour) {
    members own = members_of(tree, group);
    if (own.usual > 0 || own.links == 0)
        return own.usual > 0 || group->span > 1;
    return neighbour && own.numbered < own.links &&
           (has_link(neighbour, own.first) || has_link(group, members_of(tree, neighbour).first));
}

typedef struct {
    int64_t arrays, deeper_arrays;
    int64_t groups, record_groups;
} level;

static level survey(const tree *tree, const node *top, int depth) {
    level found = {0};
    const node *first = NULL, *second = NULL, *previous = NULL;
    FOR_EACH_BELOW(at, top) {
        found.arrays += at->depth == depth && is_record_array(tree, at);
        found.deeper_arrays += at->depth > depth && is_array(at);
        if (at->depth != depth || at->kind != NODE_GROUP)
            continue;
        if (found.groups++ == 0)
            first = at;
        else
            found.record_groups += looks_like_record(tree, at, previous);
        if (found.groups == 2)
            second = at;
        previous = at;
    }
    if (first)
        found.record_groups += looks_like_record(tree, first, second);
    return found;
}

static bool is_record(const tree *tree, const node *node, int depth, bool are_groups) {
    return node->depth == depth &&
           (are_groups ? node->kind == NODE_GROUP : is_record_array(tree, node));
}

/* Keys are paths from the innermost group that holds all records. */
static const node *common_group(const tree *tree, const node *top, int depth, bool are_groups) {
    const node *group = NULL;
    FOR_EACH_BELOW(at, top) {
        if (!is_record(tree, at, depth, are_groups))
            continue;
        if (!group)
            group = node_parent(at);
        while (!node_contains(group, at))
            group = node_parent(group);
    }
    return group;
}

static collate_status read_records(const hdf5_file *h5, node *top, int depth, bool are_groups,
                                   table *table, collate_error *error) {
    const tree *tree = &h5->tree;
    const node *base = common_group(tree, top, depth, are_groups);
    FOR_EACH_BELOW(at, top) {
        if (!is_record(tree, at, depth, are_groups))
            continue;
        int64_t record;
        TRY(table_add_key(table, node_path_from(tree, base, at, '/').text, &record, error));
        TRY(put_nodes(tree, at, at, UNNAMED, table, record, error));
    }
    if (base && base->depth + 1 < depth)
        log_message(COLLATE_LOG_INFO, "%s: each %s at the depth of \"%s\" is taken for a record",
                    h5->path, are_groups ? "group" : "dataset", string_set_at(&table->keys, 0));
    return COLLATE_OK;
}

/* Its key is the file's stem, so that such files can be converted together. */
static collate_status read_one_record(const hdf5_file *h5, node *top, table *table,
                                      collate_error *error) {
    const char *slash = strrchr(h5->path, '/'), *name = slash ? slash + 1 : h5->path;
    const char *dot = strrchr(name, '.');
    char key[NAME_MAX + 1];
    snprintf(key, sizeof key, "%.*s", dot && dot > name ? (int)(dot - name) : NAME_MAX, name);
    int64_t record;
    TRY(table_add_key(table, key, &record, error));
    return put_nodes(&h5->tree, top, top, UNNAMED, table, record, error);
}

static collate_status read_by_record(const hdf5_file *h5, node *top, table *table,
                                     collate_error *error) {
    const tree *tree = &h5->tree;
    members own = members_of(tree, top);
    if (own.groups == 0 && 2 * own.usual >= own.links && own.usual > 0)
        return read_one_record(h5, top, table, error);
    for (int depth = top->depth + 1;; depth++) {
        level found = survey(tree, top, depth);
        if (found.arrays > found.deeper_arrays)
            return read_records(h5, top, depth, false, table, error);
        if (2 * found.record_groups > found.groups)
            return read_records(h5, top, depth, true, table, error);
        if (found.groups == 0)
            break;
    }
    error_set(error, COLLATE_ERROR_DATA, "it holds no records");
    FOR_EACH_BELOW(at, top) {
        if (node_is_dataset(at) && at->kind == NODE_OTHER) {
            error_append(error, " that can be read: %s holds %s", NODE_PATH(tree, at),
                         node_contents(tree, at));
            break;
        }
    }
    return COLLATE_ERROR_DATA;
}

/* ---- A group per field, with a dataset per key -------------------------------------------- */

/* The first such group that has a field's name; NULL if the file has another layout. */
static node *main_field_group(const tree *tree, const node *top) {
    node *found = NULL;
    FOR_EACH_CHILD(child, top) {
        if (child->is_attribute || !name_is_field(node_name(tree, child)))
            continue;
        members own = members_of(tree, child);
        if (own.links == 0 || own.groups > 0 || own.usual > 0)
            return NULL;
        if (!found)
            found = child;
    }
    return members_of(tree, top).groups > 1 ? found : NULL;
}

static bool shares_a_key(const tree *tree, const node *group, const table *table) {
    FOR_EACH_CHILD(child, group) {
        if (!child->is_attribute && string_set_find(&table->keys, node_name(tree, child)) >= 0)
            return true;
    }
    return false;
}

static collate_status put_field_group(const tree *tree, const node *group, table *table,
                                      collate_error *error) {
    FOR_EACH_CHILD(child, group) {
        if (child->is_attribute)
            continue;
        int64_t record;
        TRY(table_add_key(table, node_name(tree, child), &record, error));
        TRY(put_nodes(tree, child, child, node_name(tree, group), table, record, error));
    }
    return COLLATE_OK;
}

static collate_status read_by_field(const tree *tree, const node *top, const node *main,
                                    table *table, collate_error *error) {
    TRY(put_field_group(tree, main, table, error));
    FOR_EACH_CHILD(child, top) {
        if (child != main && child->kind == NODE_GROUP && shares_a_key(tree, child, table))
            TRY(put_field_group(tree, child, table, error));
    }
    return COLLATE_OK;
}

/* ---- Choosing ----------------------------------------------------------------------------- */

/* Reading them as one would train on the test set. */
static collate_status refuse_splits(const tree *tree, const node *top, collate_error *error) {
    const node *earlier = NULL;
    FOR_EACH_CHILD(child, top) {
        if (child->kind != NODE_GROUP || !name_is_split(node_name(tree, child)))
            continue;
        if (earlier)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "it holds several splits, such as %s and %s. Choose one with the option "
                        "hdf5_group",
                        NODE_PATH(tree, earlier), NODE_PATH(tree, child));
        earlier = child;
    }
    return COLLATE_OK;
}

static node *only_group(const tree *tree, const node *group) {
    members own = members_of(tree, group);
    return own.links == 1 && own.groups == 1 ? own.first : NULL;
}

collate_status layout_read(hdf5_file *h5, node *top, table *table, collate_error *error) {
    const tree *tree = &h5->tree;
    node *group = top;
    do {
        TRY(refuse_splits(tree, group, error));
        if (columns_detect(tree, group))
            return columns_read(h5, group, table, error);
        const node *main = main_field_group(tree, group);
        if (main)
            return read_by_field(tree, group, main, table, error);
        group = only_group(tree, group);
    } while (group);
    return read_by_record(h5, top, table, error);
}
