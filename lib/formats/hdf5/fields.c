/* Which of the table's fields and records make the dataset. */
#include "formats/hdf5/fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "dataset/selection.h"
#include "formats/hdf5/names.h"
#include "formats/hdf5/shape.h"

typedef struct {
    source *head;
    const settings *settings;
    table *table;
    field_cells *fields; /* one for each name; without cells if it is left out */
    bool *is_bad;        /* one for each record */
    int64_t bad_count;
} screening;

/* ---- Leaving out fields and records ------------------------------------------------------- */

/* Says why a field cannot be had, where that is no fault of single records. */
static bool is_hopeless(const field_cells *field, collate_error *why) {
    int64_t records = field->keys->count, present = 0;
    for (const cell *at = field->cells; at < field->cells + records; at++) {
        const node *node = at->node;
        present += node != NULL;
        if (node && at->cut == CUT_WHOLE && node->kind != NODE_NUMBERS &&
            node->place != IN_MEMORY) {
            error_set(why, COLLATE_ERROR_DATA, "%s holds %s", NODE_PATH(field->tree, node),
                      node_contents(field->tree, node));
            return true;
        }
    }
    if (*field->name && field_check_name(field->name, why) != COLLATE_OK)
        return true;
    error_set(why, COLLATE_ERROR_DATA, "only %" PRId64 " of %" PRId64 " records have it", present,
              records);
    return 2 * present < records && !name_is_field(field->name);
}

static void leave_out(const screening *self, field_cells *field, collate_log_level level,
                      const collate_error *why) {
    log_message(level, "%s: field \"%s\" is left out: %s", self->head->path, field->name,
                why->message);
    field->cells = NULL;
}

static collate_status take_bad_record(screening *self, const field_cells *field, int64_t record,
                                      collate_error *why, collate_error *error) {
    if (*field->name)
        error_prefix(why, "field \"%s\"", field->name);
    else
        error_prefix(why, "each dataset is taken for a record");
    if (self->settings->on_bad_record != BAD_RECORD_SKIP)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s. To go on without such records, set on_bad_record=skip (--skip-bad for "
                    "collate-convert)",
                    why->message);
    self->is_bad[record] = true;
    if (2 * ++self->bad_count > self->table->keys.count)
        return FAIL(error, COLLATE_ERROR_DATA, "%s. Most records would have to be skipped",
                    why->message);
    log_message(COLLATE_LOG_WARNING, "%s: record \"%s\" is skipped: %s", self->head->path,
                string_set_at(field->keys, record), why->message);
    return COLLATE_OK;
}

static collate_status screen_field(screening *self, field_cells *field, collate_error *error) {
    collate_error why;
    if (is_hopeless(field, &why)) {
        leave_out(self, field, COLLATE_LOG_WARNING, &why);
        return COLLATE_OK;
    }
    field->is_named_audio = audio_preference(field->name) > 0 ||
                            setting_find(&self->settings->audio_fields, field->name);
    shape_choose(field);
    for (int64_t record = 0; record < field->keys->count && field->cells; record++) {
        if (self->is_bad[record] || shape_check(field, record, &why) == COLLATE_OK)
            continue;
        if (*field->name && !selection_includes(self->settings, field->name))
            leave_out(self, field, COLLATE_LOG_INFO, &why);
        else
            TRY(take_bad_record(self, field, record, &why, error));
    }
    return COLLATE_OK;
}

/* ---- Describing the rest ------------------------------------------------------------------ */

/* The names of an enum's values, if all records have the same ones. */
static collate_status set_classes(const field_cells *field, collate_field *info,
                                  collate_error *error) {
    int32_t detail = field->cells->node->detail;
    for (int64_t i = 0; i < field->keys->count; i++)
        if (detail < 0 || field->cells[i].node->detail != detail)
            return COLLATE_OK;
    const char *joined = string_set_at(&field->tree->words, detail);
    size_t count = 1, bytes = strlen(joined) + 1;
    for (const char *at = joined; *at; at++)
        count += *at == CLASS_SEPARATOR;
    const char **names = malloc(count * sizeof *names + bytes);
    if (!names)
        return FAIL_MEMORY(error);
    char *rest = memcpy(names + count, joined, bytes);
    for (size_t i = 0; i < count; i++)
        names[i] = strsep(&rest, (const char[]){CLASS_SEPARATOR, '\0'});
    info->classes = names;
    info->class_count = count;
    return COLLATE_OK;
}

static collate_status add_field(const screening *self, int64_t name, collate_error *error) {
    source *head = self->head;
    const field_cells *field = &self->fields[name];
    buffer *cells = table_cells(self->table, name);
    hdf5_of(head)->fields[head->field_count].cells = *cells;
    *cells = (buffer){0};
    collate_field *info = &head->fields[head->field_count++];
    TRY(shape_describe(field, info, error));
    info->name = *field->name ? field->name : info->ndim == 1 ? "audio" : "feats";
    if (!*field->name && string_set_find(&self->table->names, info->name) >= 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "each dataset becomes the field \"%s\", and an attribute has the same name",
                    info->name);
    return set_classes(field, info, error);
}

static collate_status settle(screening *self, collate_error *error) {
    source *head = self->head;
    table *table = self->table;
    TRY(table_complete(table, error));
    for (int64_t i = 0; i < table->names.count; i++) {
        self->fields[i] = (field_cells){.tree = &hdf5_of(head)->h5.tree,
                                        .keys = &table->keys,
                                        .name = string_set_at(&table->names, i),
                                        .cells = BUFFER_ITEMS(*table_cells(table, i), cell)};
        TRY(screen_field(self, &self->fields[i], error));
    }
    head->summary.skipped = self->bad_count;
    if (self->bad_count > 0)
        TRY(table_remove(table, self->is_bad, error));
    for (int64_t i = 0; i < table->names.count; i++) {
        if (self->fields[i].cells)
            TRY(add_field(self, i, error));
        buffer_free(table_cells(table, i));
    }
    if (head->field_count == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "its records have no field that can be read");
    const char *chosen = self->settings->audio_field;
    TRY(fields_mark_audio(head->fields, head->field_count, chosen, &head->audio, error));
    hdf5_of(head)->may_keep_audio =
        !chosen && head->audio >= 0 && !name_is_exactly_audio(head->fields[head->audio].name);
    return fields_mark_further_audio(head->fields, head->field_count, self->settings, &head->audio,
                                     error);
}

collate_status fields_settle(source *head, const settings *settings, collate_error *error) {
    hdf5_source *own = hdf5_of(head);
    size_t room = (size_t)own->table.names.count + 1;
    head->fields = calloc(room, sizeof *head->fields);
    head->field_indexes = calloc(room, sizeof *head->field_indexes);
    own->fields = calloc(room, sizeof *own->fields);
    screening self = {.head = head,
                      .settings = settings,
                      .table = &own->table,
                      .fields = calloc(room, sizeof *self.fields),
                      .is_bad = calloc((size_t)own->table.keys.count + 1, sizeof(bool))};
    bool allocated =
        head->fields && head->field_indexes && own->fields && self.fields && self.is_bad;
    collate_status status = allocated ? settle(&self, error) : FAIL_MEMORY(error);
    free(self.fields);
    free(self.is_bad);
    return status;
}
