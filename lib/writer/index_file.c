/* Writing a builder's index.h5. formats/native/index.c is its counterpart. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "writer/container.h"
#include "writer/index_builder.h"

static json_t *describe_field(const collate_field *info, const builder_field *field) {
    json_t *shape = info->ndim > 0 ? json_pack("[n]") : json_array();
    int failed = 0;
    for (int i = 1; i < info->ndim; i++)
        failed |= json_array_append_new(shape, json_integer(info->shape[i]));
    json_t *classes = field->classes ? json_loads(field->classes, 0, NULL) : json_null();
    json_t *entry =
        json_pack("{ss ss so sb sb si so}", "name", info->name, "dtype",
                  collate_dtype_name(info->dtype), "shape", shape, "in_index", !field->is_large,
                  "audio", info->is_audio, "sample_rate", info->sample_rate, "classes", classes);
    if (!failed)
        return entry;
    json_decref(entry);
    return NULL;
}

/* Version 1 knows one audio field, and no rates but that field's. */
static uint64_t version_needed(const schema *schema) {
    for (size_t i = 0; i < schema->count; i++)
        if (schema->fields[i].has_rate || (schema->fields[i].is_audio && (int)i != schema->audio))
            return FORMAT_CLOCK_VERSION;
    return FORMAT_FIRST_VERSION;
}

/* Nonzero if it fails. */
static int describe_clock(const schema *schema, json_t *root) {
    json_t *audio =
        schema->audio < 0 ? json_null() : json_string(schema->fields[schema->audio].name);
    int failed = json_object_set_new(root, "audio_field", audio);
    for (size_t i = 0; i < schema->count; i++) {
        const collate_field *info = &schema->fields[i];
        failed |= json_object_set_new(json_array_get(json_object_get(root, "fields"), i), "rate",
                                      info->has_rate ? json_real(info->rate) : json_null());
    }
    return failed;
}

static char *describe(const index_builder *builder) {
    json_t *fields = json_array();
    int failed = 0;
    for (size_t i = 0; i < builder->schema.count; i++)
        failed |= json_array_append_new(
            fields, describe_field(&builder->schema.fields[i], &builder->fields[i]));
    json_t *root = json_pack("{sI sI sI so}", "records", (json_int_t)builder->schema.records,
                             "shards", (json_int_t)builder->shard_count, "shard_bytes",
                             (json_int_t)builder->bytes, "fields", fields);
    if (version_needed(&builder->schema) >= FORMAT_CLOCK_VERSION)
        failed |= describe_clock(&builder->schema, root);
    char *text = root && !failed ? json_dumps(root, JSON_COMPACT) : NULL;
    json_decref(root);
    return text;
}

static collate_status add_field(container *file, const collate_field *info, builder_field *field,
                                collate_error *error) {
    const char *name = info->name;
    bool is_text = info->dtype == COLLATE_TEXT;
    if (info->ndim > 0 || is_text)
        TRY(container_add_buffer(file, "fields", name, "offsets", COLLATE_INT64, &field->offsets,
                                 error));
    if (!is_text)
        TRY(column_retype(&field->indexed, info->dtype, false, error));
    if (info->ndim == 0)
        return container_add_buffer(file, "fields", name, "values", info->dtype,
                                    &field->indexed.bytes, error);
    if (!field->is_large)
        return container_add(file, "fields", name, "values", info->dtype, field->indexed.bytes.data,
                             info->total_length, info, error);

    TRY(container_add_buffer(file, "fields", name, "checksums", COLLATE_UINT64, &field->checksums,
                             error));
    TRY(container_add_buffer(file, "fields", name, "checksum_offsets", COLLATE_INT64,
                             &field->checksum_offsets, error));
    TRY(container_add_buffer(file, "fields", name, "shard_positions", COLLATE_INT64,
                             &field->shard_positions, error));
    return container_add_buffer(file, "fields", name, "shard_dtypes", COLLATE_UINT8,
                                &field->shard_dtypes, error);
}

static collate_status write_index(index_builder *builder, const char *description, const char *path,
                                  container *file, collate_error *error) {
    TRY(container_add(file, "", "", "schema", COLLATE_UINT8, description,
                      (int64_t)strlen(description), NULL, error));
    TRY(container_add_buffer(file, "keys", "", "values", COLLATE_TEXT, &builder->keys.text, error));
    TRY(container_add_buffer(file, "keys", "", "offsets", COLLATE_INT64, &builder->keys.offsets,
                             error));
    TRY(container_add_buffer(file, "shards", "", "offsets", COLLATE_INT64, &builder->first_records,
                             error));
    TRY(container_add_buffer(file, "shards", "", "checksums", COLLATE_UINT64,
                             &builder->shard_checksums, error));
    for (size_t i = 0; i < builder->schema.count; i++)
        TRY(add_field(file, &builder->schema.fields[i], &builder->fields[i], error));
    format_header header;
    return container_write(file, path, FORMAT_INDEX_MAGIC, version_needed(&builder->schema),
                           &header, error);
}

collate_status builder_write_index(index_builder *builder, const char *path, collate_error *error) {
    char *description = describe(builder);
    if (!description)
        return FAIL_MEMORY(error);
    container file = {0};
    collate_status status = write_index(builder, description, path, &file, error);
    container_free(&file);
    free(description);
    return status;
}
