/* Naming a builder's class ids, and turning a field of class names into ids. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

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

static collate_status add_sorted_values(string_set *classes, const builder_field *field,
                                        int64_t records, collate_error *error) {
    const char **values = malloc((size_t)records * sizeof *values);
    if (!values)
        return FAIL_MEMORY(error);
    for (int64_t i = 0; i < records; i++)
        values[i] = text_of(field, i);
    qsort(values, (size_t)records, sizeof *values, compare_names);
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; i < records && status == COLLATE_OK; i++)
        status = string_set_add(classes, values[i], NULL, error);
    free(values);
    return status;
}

static collate_status make_ids(const index_builder *builder, const builder_field *field,
                               const string_set *classes, buffer *ids, collate_error *error) {
    for (int64_t i = 0; i < builder->schema.records; i++) {
        int64_t id = string_set_find(classes, text_of(field, i));
        if (id < 0)
            return FAIL(error, COLLATE_ERROR_RECORD,
                        "record \"%s\": \"%s\" is not among the classes",
                        string_set_at(&builder->keys, i), text_of(field, i));
        TRY(buffer_append_int64(ids, id, error));
    }
    return COLLATE_OK;
}

static collate_status store_names(builder_field *field, const string_set *classes,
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
                                   size_t count, collate_error *error) {
    collate_field *info = &builder->schema.fields[position];
    builder_field *field = &builder->fields[position];
    bool is_text = info->dtype == COLLATE_TEXT;
    if (!is_text && !names)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "field \"%s\" is not text, so it needs names",
                    info->name);

    string_set classes = {0};
    buffer ids = {0};
    collate_status status =
        names ? add_names(&classes, names, count, error)
              : add_sorted_values(&classes, field, builder->schema.records, error);
    if (status == COLLATE_OK && is_text)
        status = make_ids(builder, field, &classes, &ids, error);
    if (status == COLLATE_OK)
        status = store_names(field, &classes, error);
    if (status == COLLATE_OK && is_text) {
        buffer text = field->indexed.bytes;
        field->indexed = (column){ids, COLLATE_INT64};
        info->dtype = COLLATE_INT64;
        ids = text;
    }
    buffer_free(&ids);
    string_set_free(&classes);
    return status;
}
