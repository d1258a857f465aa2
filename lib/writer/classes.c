/* Naming a builder's class ids, and turning a field of class names, or of lists of them, into ids.
 */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/label_list.h"
#include "base/text.h"
#include "writer/index_builder.h"

static const char *text_of(const builder_field *field, int64_t record) {
    return field->indexed.bytes.data + BUFFER_ITEMS(field->offsets, int64_t)[record];
}

static collate_status add_names(string_set *classes, const char *const *names, size_t count,
                                collate_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!names[i] || !text_is_utf8(names[i]))
            return FAIL(error, COLLATE_ERROR_ARGUMENT, "the name of class %zu is not UTF-8", i);
        if (string_set_find(classes, names[i]) >= 0)
            return FAIL(error, COLLATE_ERROR_ARGUMENT, "class \"%s\" is given twice", names[i]);
        TRY(string_set_add(classes, names[i], NULL, error));
    }
    return COLLATE_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static collate_status add_sorted(string_set *classes, const string_set *found,
                                 collate_error *error) {
    const char **names = malloc((size_t)(found->count + 1) * sizeof *names);
    if (!names)
        return FAIL_MEMORY(error);
    for (int64_t i = 0; i < found->count; i++)
        names[i] = string_set_at(found, i);
    qsort(names, (size_t)found->count, sizeof *names, compare_names);
    collate_status status = add_names(classes, names, (size_t)found->count, error);
    free(names);
    return status;
}

/* A field of text on its way to ids. */
typedef struct {
    const index_builder *builder;
    const builder_field *field;
    bool has_lists, digits_are_ids, are_names_given;
    const char *separator;
    string_set classes;
    buffer ids, offsets; /* int64; the offsets only for lists */
    int64_t longest;
} naming;

static void examine_lists(naming *self) {
    int64_t records = self->builder->schema.records;
    for (int64_t i = 0; i < records; i++)
        self->separator = labels_separator(self->separator, text_of(self->field, i));
    self->digits_are_ids = true;
    for (int64_t i = 0; i < records && self->digits_are_ids; i++)
        self->digits_are_ids =
            labels_allow_ids(text_of(self->field, i), self->separator, &self->classes);
}

static collate_status find_names(const naming *self, string_set *found, collate_error *error) {
    for (int64_t i = 0; i < self->builder->schema.records; i++) {
        if (!self->has_lists) {
            TRY(string_set_add(found, text_of(self->field, i), NULL, error));
            continue;
        }
        label_reader list;
        labels_start(&list, text_of(self->field, i), self->separator);
        for (int64_t id; labels_next(&list, self->digits_are_ids, &id);)
            if (id < 0)
                TRY(string_set_add(found, list.name, NULL, error));
    }
    return COLLATE_OK;
}

static collate_status add_id_of(naming *self, const char *name, collate_error *error) {
    int64_t id = string_set_find(&self->classes, name);
    if (id < 0)
        return FAIL(error, COLLATE_ERROR_RECORD, "\"%s\" is not among the classes", name);
    return buffer_append_int64(&self->ids, id, error);
}

static collate_status add_list(naming *self, const char *text, collate_error *error) {
    int64_t before = BUFFER_COUNT(self->ids, int64_t),
            named = self->are_names_given ? self->classes.count : 0;
    label_reader list;
    labels_start(&list, text, self->separator);
    for (int64_t id; labels_next(&list, self->digits_are_ids, &id);) {
        if (self->classes.count > 0 && id >= named)
            return FAIL(error, COLLATE_ERROR_RECORD, "class %" PRId64 " has no name", id);
        TRY(id < 0 ? add_id_of(self, list.name, error)
                   : buffer_append_int64(&self->ids, id, error));
    }
    if (list.fault)
        return FAIL(error, COLLATE_ERROR_RECORD, "%s", list.fault);
    self->longest = size_max(self->longest, BUFFER_COUNT(self->ids, int64_t) - before);
    return buffer_append_int64(&self->offsets, BUFFER_COUNT(self->ids, int64_t), error);
}

static collate_status make_ids(naming *self, collate_error *error) {
    if (self->has_lists)
        examine_lists(self);
    if (!self->are_names_given) {
        string_set found = {0};
        collate_status status = find_names(self, &found, error);
        if (status == COLLATE_OK)
            status = add_sorted(&self->classes, &found, error);
        string_set_free(&found);
        TRY(status);
    }
    TRY(buffer_reserve(&self->ids, 0, error));
    TRY(buffer_append_int64(&self->offsets, 0, error));
    for (int64_t i = 0; i < self->builder->schema.records; i++) {
        collate_status status =
            (self->has_lists ? add_list : add_id_of)(self, text_of(self->field, i), error);
        if (status == COLLATE_ERROR_RECORD)
            error_prefix(error, "record \"%s\"", string_set_at(&self->builder->keys, i));
        TRY(status);
    }
    return COLLATE_OK;
}

/* Leaves the text in the naming, to be freed. Lists are an array that only the index holds. */
static void swap_in_ids(naming *self, collate_field *info, builder_field *field) {
    buffer text = field->indexed.bytes, text_offsets = field->offsets;
    field->indexed = (column){self->ids, COLLATE_INT64};
    info->dtype = COLLATE_INT64;
    if (self->has_lists) {
        info->ndim = 1;
        info->shape[0] = self->longest;
        info->total_length = BUFFER_COUNT(self->ids, int64_t);
        field->is_unplaced = true;
        field->offsets = self->offsets;
        self->offsets = text_offsets;
    }
    self->ids = text;
}

collate_status builder_store_classes(builder_field *field, const string_set *classes,
                                     collate_error *error) {
    json_t *list = json_array();
    int failed = !list;
    for (int64_t i = 0; i < classes->count && !failed; i++)
        failed = json_array_append_new(list, json_string(string_set_at(classes, i)));
    free(field->classes);
    field->classes = failed ? NULL : json_dumps(list, 0);
    json_decref(list);
    return field->classes ? COLLATE_OK : FAIL_MEMORY(error);
}

collate_status builder_set_classes(index_builder *builder, int position, const char *const *names,
                                   size_t count, bool has_lists, collate_error *error) {
    collate_field *info = &builder->schema.fields[position];
    builder_field *field = &builder->fields[position];
    bool is_text = info->dtype == COLLATE_TEXT;
    if (!is_text && !names)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "field \"%s\" is not text, so it needs names",
                    info->name);

    naming self = {builder,
                   field,
                   has_lists,
                   .are_names_given = names != NULL,
                   .ids.spool = builder->spool,
                   .offsets.spool = builder->spool};
    collate_status status = add_names(&self.classes, names, names ? count : 0, error);
    if (status == COLLATE_OK && is_text)
        status = make_ids(&self, error);
    if (status == COLLATE_OK && (self.classes.count > 0 || !has_lists))
        status = builder_store_classes(field, &self.classes, error);
    if (status == COLLATE_OK && is_text)
        swap_in_ids(&self, info, field);
    buffer_free(&self.ids);
    buffer_free(&self.offsets);
    string_set_free(&self.classes);
    return status;
}
