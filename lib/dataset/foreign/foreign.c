#include "dataset/foreign/foreign.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "dataset/foreign/fields.h"

enum { MOST_NAMED = 5 }; /* in one message */

/* ---- Messages ----------------------------------------------------------------------------- */

static bool is_left_out(const collate_dataset *dataset, const node *node) {
    const tree *tree = &dataset->foreign->source.tree;
    bool is_rate = field_is_named_rate(node_name(tree, node)) && node_parent(node)->sample_rate;
    return !node->is_used && node_parent(node)->is_used && !(is_rate && dataset->audio >= 0);
}

static void report_left_out(const collate_dataset *dataset, bool attributes) {
    const tree *tree = &dataset->foreign->source.tree;
    collate_error list = {0};
    int64_t count = 0;
    FOR_EACH_BELOW(at, tree_root(tree)) {
        if (at->is_attribute != attributes || !is_left_out(dataset, at) || count++ >= MOST_NAMED)
            continue;
        error_append(&list, "%s%s", count > 1 ? ", " : "", NODE_PATH(tree, at));
        if (at->kind == NODE_OTHER)
            error_append(&list, " (%s)", node_contents(tree, at));
    }
    if (count > MOST_NAMED)
        error_append(&list, " and %" PRId64 " more", count - MOST_NAMED);
    if (count > 0)
        log_message(attributes ? COLLATE_LOG_INFO : COLLATE_LOG_WARNING,
                    "%s: %s that are not part of a record are left out: %s", dataset->path,
                    attributes ? "attributes" : "objects", list.message);
}

static void report_unwritten(const collate_dataset *dataset) {
    const tree *tree = &dataset->foreign->source.tree;
    const node *first = NULL;
    int64_t count = 0;
    FOR_EACH_BELOW(at, tree_root(tree)) {
        if (at->is_used && at->is_unwritten && count++ == 0)
            first = at;
    }
    if (first)
        log_message(COLLATE_LOG_WARNING,
                    "%s: %s was never written, and gives only its fill value (%" PRId64
                    " such in all). Did the program that wrote the file finish?",
                    dataset->path, NODE_PATH(tree, first), count);
}

/* What reading a field's records takes. */
typedef struct {
    bool hdf5, memory, transposing;
} needs;

static needs needs_of(const collate_dataset *dataset, size_t field) {
    const foreign *foreign = dataset->foreign;
    const cell *cells = BUFFER_ITEMS(foreign->fields[field].cells, cell);
    needs found = {0};
    for (const cell *at = cells; at < cells + dataset->summary.records; at++) {
        if (at->length == 0 || dataset->fields[field].ndim == 0)
            continue;
        found.hdf5 |= at->cut != CUT_HEAP && at->node->place == BEHIND_HDF5;
        found.memory |= at->node->place == IN_MEMORY;
        found.transposing |= dataset->fields[field].ndim > 1 && at->axis > cell_lead(at);
    }
    return found;
}

/* Says how the fields are read, and lets go of what that does not take. */
static void finish_fields(collate_dataset *dataset, const settings *settings) {
    foreign *foreign = dataset->foreign;
    const char *slow = NULL;
    needs all = {0};
    for (size_t i = 0; i < dataset->field_count; i++) {
        const char *name = dataset->fields[i].name;
        needs own = needs_of(dataset, i);
        if (own.transposing)
            log_message(COLLATE_LOG_INFO,
                        "%s: the time axis of field \"%s\" is not its first, and is moved there",
                        dataset->path, name);
        if (dataset->field_indexes[i].values) {
            buffer_free(&foreign->fields[i].cells);
            continue;
        }
        if (own.hdf5 && !slow && selection_includes(settings, name))
            slow = name;
        all.hdf5 |= own.hdf5;
        all.memory |= own.memory;
    }
    if (slow)
        log_message(COLLATE_LOG_INFO,
                    "%s: field \"%s\" is chunked, compressed or otherwise not one plain array, so "
                    "HDF5 reads it, one record at a time. A dataset made by collate-convert is "
                    "faster.",
                    dataset->path, slow);
    if (!all.hdf5)
        source_leave_hdf5(&foreign->source);
    if (!all.memory)
        buffer_free(&foreign->source.tree.values);
}

/* ---- Opening ------------------------------------------------------------------------------ */

static collate_status read_file(collate_dataset *dataset, const settings *settings,
                                collate_error *error) {
    foreign *foreign = dataset->foreign;
    source *source = &foreign->source;
    node *top;
    TRY(source_open(source, dataset->path, error));
    TRY(source_walk(source, settings->hdf5_group, &top, error));
    TRY(layout_read(source, top, &foreign->table, error));
    TRY(fields_settle(dataset, settings, error));
    TRY(fields_index(dataset, error));
    TRY(fields_find_rate(dataset, error));
    report_left_out(dataset, false);
    report_left_out(dataset, true);
    report_unwritten(dataset);
    finish_fields(dataset, settings);
    if (dataset->use_mmap) /* a file that cannot be mapped is read instead */
        file_map_open(source->fd, &foreign->map, NULL);
    return COLLATE_OK;
}

collate_status foreign_open(collate_dataset *dataset, const settings *settings,
                            collate_error *error) {
    dataset->foreign = calloc(1, sizeof *dataset->foreign);
    if (!dataset->foreign)
        return FAIL_MEMORY(error);
    collate_status status = read_file(dataset, settings, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", dataset->path);
    return status;
}

void foreign_close(collate_dataset *dataset) {
    foreign *foreign = dataset->foreign;
    if (!foreign)
        return;
    for (size_t i = 0; i < dataset->field_count; i++) {
        buffer_free(&foreign->fields[i].cells);
        buffer_free(&foreign->fields[i].offsets);
        buffer_free(&foreign->fields[i].values);
    }
    free(foreign->fields);
    table_free(&foreign->table);
    file_map_close(&foreign->map);
    source_close(&foreign->source);
    free(foreign);
}

/* ---- Reading ------------------------------------------------------------------------------ */

extent foreign_locate(const collate_dataset *dataset, size_t field, int64_t record,
                      int64_t length) {
    const foreign *foreign = dataset->foreign;
    const cell *value = BUFFER_ITEMS(foreign->fields[field].cells, cell) + record;
    extent found = {.length = length,
                    .dtype = dataset->fields[field].dtype,
                    .dataset = dataset,
                    .record = record,
                    .field = field};
    if (length == 0)
        return found;
    found.dtype = value->node->dtype;
    found.position = cell_position(&foreign->source.tree, value);
    found.cell = found.position < 0 ? value : NULL;
    return found;
}

shard_handle foreign_handle(const collate_dataset *dataset) {
    const foreign *foreign = dataset->foreign;
    return (shard_handle){foreign->map.data, foreign->map.bytes, foreign->source.fd, true};
}

collate_status foreign_decode(const collate_dataset *dataset, const extent *extent, buffer *value,
                              buffer *spare, collate_error *error) {
    return cell_read(&dataset->foreign->source, extent->cell, value, spare, error);
}

collate_status foreign_reopen(const collate_dataset *dataset, collate_error *error) {
    const char *path = dataset->real_path ? dataset->real_path : dataset->path;
    return source_reopen(&dataset->foreign->source, path, error);
}
