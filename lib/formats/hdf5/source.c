#include "formats/hdf5/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "dataset/selection.h"
#include "dataset/verify.h"
#include "formats/hdf5/fields.h"

enum { MOST_NAMED = 5 }; /* in one message */

/* ---- Messages ----------------------------------------------------------------------------- */

static bool is_left_out(const source *head, const node *node) {
    const tree *tree = &hdf5_of(head)->h5.tree;
    bool is_rate = name_is_rate(node_name(tree, node)) && node_parent(node)->sample_rate;
    return !node->is_used && node_parent(node)->is_used && !(is_rate && head->audio >= 0);
}

static void report_left_out(const source *head, bool attributes) {
    const tree *tree = &hdf5_of(head)->h5.tree;
    collate_error list = {0};
    int64_t count = 0;
    FOR_EACH_BELOW(at, tree_root(tree)) {
        if (at->is_attribute != attributes || !is_left_out(head, at) || count++ >= MOST_NAMED)
            continue;
        error_append(&list, "%s%s", count > 1 ? ", " : "", NODE_PATH(tree, at));
        if (at->kind == NODE_OTHER)
            error_append(&list, " (%s)", node_contents(tree, at));
    }
    if (count > MOST_NAMED)
        error_append(&list, " and %" PRId64 " more", count - MOST_NAMED);
    if (count > 0)
        log_message(attributes ? COLLATE_LOG_INFO : COLLATE_LOG_WARNING,
                    "%s: %s that are not part of a record are left out: %s", head->path,
                    attributes ? "attributes" : "objects", list.message);
}

static void report_unwritten(const source *head) {
    const tree *tree = &hdf5_of(head)->h5.tree;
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
                    head->path, NODE_PATH(tree, first), count);
}

/* What reading a field's records takes. */
typedef struct {
    bool hdf5, memory, transposing;
} needs;

static needs needs_of(const source *head, size_t field) {
    const hdf5_source *own = hdf5_of(head);
    const cell *cells = BUFFER_ITEMS(own->fields[field].cells, cell);
    needs found = {0};
    for (const cell *at = cells; at < cells + head->summary.records; at++) {
        if (at->length == 0 || head->fields[field].ndim == 0)
            continue;
        found.hdf5 |= at->cut != CUT_HEAP && at->node->place == BEHIND_HDF5;
        found.memory |= at->node->place == IN_MEMORY;
        found.transposing |= head->fields[field].ndim > 1 && at->axis > cell_lead(at);
    }
    return found;
}

/* Says how the fields are read, and lets go of what that does not take. */
static void finish_fields(source *head, const settings *settings) {
    hdf5_source *own = hdf5_of(head);
    const char *slow = NULL;
    needs all = {0};
    for (size_t i = 0; i < head->field_count; i++) {
        const char *name = head->fields[i].name;
        needs its = needs_of(head, i);
        if (its.transposing)
            log_message(COLLATE_LOG_INFO,
                        "%s: the time axis of field \"%s\" is not its first, and is moved there",
                        head->path, name);
        if (head->field_indexes[i].values) {
            buffer_free(&own->fields[i].cells);
            continue;
        }
        if (its.hdf5 && !slow && selection_includes(settings, name))
            slow = name;
        all.hdf5 |= its.hdf5;
        all.memory |= its.memory;
    }
    if (slow)
        log_message(COLLATE_LOG_INFO,
                    "%s: field \"%s\" is chunked, compressed or otherwise not one plain array, so "
                    "HDF5 reads it, one record at a time. A dataset made by collate-convert is "
                    "faster.",
                    head->path, slow);
    head->summary.uses_libhdf5 = all.hdf5;
    if (!all.hdf5)
        hdf5_file_leave_hdf5(&own->h5);
    if (!all.memory)
        buffer_free(&own->h5.tree.values);
}

/* ---- Opening ------------------------------------------------------------------------------ */

#define MATLAB_SIGNATURE "MATLAB 7.3"

/* MATLAB writes axes in reverse, text as numbers, and cells as references. */
static collate_status check_not_matlab(const hdf5_file *h5, collate_error *error) {
    char start[sizeof MATLAB_SIGNATURE] = "";
    TRY(file_read_at(h5->fd, start, sizeof start - 1, 0, error));
    if (strcmp(start, MATLAB_SIGNATURE) != 0)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "it is a MATLAB file of version 7.3, whose cells, text and order of axes would be "
                "misread. Load it in Python, and pass its records to libcollate.write. If it has "
                "only matrices with a clip in each column, the option hdf5_group=/ reads it as "
                "plain HDF5");
}

static collate_status read_file(source *head, const settings *settings, collate_error *error) {
    hdf5_source *own = hdf5_of(head);
    hdf5_file *h5 = &own->h5;
    node *top;
    TRY(hdf5_file_open(h5, head->path, error));
    if (!settings->hdf5_group)
        TRY(check_not_matlab(h5, error));
    TRY(hdf5_file_walk(h5, settings->hdf5_group, &top, error));
    TRY(layout_read(h5, top, &own->table, error));
    TRY(fields_settle(head, settings, error));
    TRY(fields_index(head, error));
    TRY(fields_find_rate(head, error));
    report_left_out(head, false);
    report_left_out(head, true);
    report_unwritten(head);
    finish_fields(head, settings);
    own->plain = io_local_file(h5->fd);
    if (settings->io == IO_MMAP) /* a file that cannot be mapped is read instead */
        io_local_map(&own->plain);
    return COLLATE_OK;
}

static bool recognises(const struct stat *file) {
    return !S_ISDIR(file->st_mode);
}

static collate_status open_source(source *head, const settings *settings, collate_error *error) {
    collate_status status = read_file(head, settings, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", head->path);
    return status;
}

static void close_source(source *head) {
    hdf5_source *own = hdf5_of(head);
    for (size_t i = 0; i < head->field_count; i++) {
        buffer_free(&own->fields[i].cells);
        buffer_free(&own->fields[i].offsets);
        buffer_free(&own->fields[i].values);
    }
    free(own->fields);
    table_free(&own->table);
    file_map_close(&own->plain.map);
    hdf5_file_close(&own->h5);
}

/* ---- Reading ------------------------------------------------------------------------------ */

static const cell *cell_at(const location *value) {
    return BUFFER_ITEMS(hdf5_of(value->source)->fields[value->field].cells, cell) + value->record;
}

static void locate(location *value) {
    if (value->length == 0)
        return;
    const cell *found = cell_at(value);
    value->dtype = found->node->dtype;
    value->offset = cell_position(&hdf5_of(value->source)->h5.tree, found);
    value->is_indirect = value->offset < 0;
    value->stored_bytes = location_bytes(value, &value->source->fields[value->field]);
}

static const io_file *find_shared(const source *head, int64_t file) {
    (void)file;
    return &hdf5_of(head)->plain;
}

static collate_status open_file(const source *head, int64_t file, io_file *opened, bool *is_shared,
                                collate_error *error) {
    (void)error;
    *opened = *find_shared(head, file);
    *is_shared = true;
    return COLLATE_OK;
}

static collate_status reopen_file(const source *head, int64_t file, collate_error *error) {
    (void)file;
    return hdf5_file_reopen(&hdf5_of(head)->h5, head->real_path, error);
}

static collate_status read_indirect(const location *value, buffer *into, buffer *spare,
                                    collate_error *error) {
    return cell_read(&hdf5_of(value->source)->h5, cell_at(value), into, spare, error);
}

static void name_file(const source *head, int64_t file, collate_error *error) {
    (void)file;
    error_prefix(error, "%s", head->path);
}

static collate_status verify(const source *head, collate_damage_fn report, void *context,
                             collate_error *error) {
    log_message(COLLATE_LOG_WARNING,
                "%s has none of libcollate's checksums, so this only shows whether every value "
                "can be read",
                head->path);
    int64_t damaged = verify_records(head, NULL, report, context);
    if (damaged)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: %" PRId64 " of its values cannot be read. Restore the file from a copy.",
                    head->path, damaged);
    return COLLATE_OK;
}

const source_type hdf5_source_type = {.size = sizeof(hdf5_source),
                                      .recognises = recognises,
                                      .open = open_source,
                                      .close = close_source,
                                      .locate = locate,
                                      .open_file = open_file,
                                      .find_shared = find_shared,
                                      .reopen_file = reopen_file,
                                      .read_indirect = read_indirect,
                                      .name_file = name_file,
                                      .verify = verify};
