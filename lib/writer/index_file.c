/* Writing a builder's index.h5. formats/native/index.c is its counterpart. */
#include <inttypes.h>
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

static int64_t small_index_bytes(const index_builder *builder) {
    int64_t bytes = builder->keys.text.size + builder->keys.offsets.size;
    for (size_t i = 0; i < builder->schema.count; i++) {
        const builder_field *field = &builder->fields[i];
        bytes += field->indexed.bytes.size + field->offsets.size;
        bytes += field->is_large ? field->checksums.size + field->offsets.size : 0;
    }
    return bytes;
}

/* Version 1 knows plain values, one audio field, and no rates but that field's. */
static bool fits_first_version(const index_builder *builder) {
    const schema *schema = &builder->schema;
    for (size_t i = 0; i < schema->count; i++)
        if (schema->fields[i].has_rate || (schema->fields[i].is_audio && (int)i != schema->audio))
            return false;
    return builder->codec == CODEC_RAW && !builder->is_scattered &&
           small_index_bytes(builder) <= FORMAT_SMALL_INDEX_BYTES;
}

/* These setters give nonzero if they fail. */
static int describe_forms(const collate_field *info, const builder_field *field, json_t *entry) {
    const value_form *forms = BUFFER_ITEMS(field->forms, value_form);
    json_t *list = json_array();
    int failed = 0, rate = info->sample_rate;
    for (int64_t i = 0; i < BUFFER_COUNT(field->forms, value_form); i++) {
        failed |= json_array_append_new(
            list, json_pack("{ss ss si si sb}", "codec", forms[i].codec->name, "dtype",
                            collate_dtype_name(forms[i].dtype), "sample_rate", forms[i].sample_rate,
                            "channel", forms[i].channel, "marked", forms[i].is_marked));
        if (forms[i].sample_rate && forms[i].sample_rate != info->sample_rate)
            rate = 0;
    }
    return failed | json_object_set_new(entry, "forms", list) |
           json_object_set_new(entry, "sample_rate", json_integer(rate)) |
           json_object_set_new(entry, "seek_points", json_boolean(field->seek_points.size > 0));
}

static int64_t longest_key(const string_set *keys) {
    const int64_t *offsets = BUFFER_ITEMS(keys->offsets, int64_t);
    int64_t longest = 0;
    for (int64_t i = 0; i < keys->count; i++)
        longest = size_max(longest, offsets[i + 1] - offsets[i] - 1);
    return longest;
}

static int describe_second_version(const index_builder *builder, json_t *root) {
    const schema *schema = &builder->schema;
    json_t *audio =
        schema->audio < 0 ? json_null() : json_string(schema->fields[schema->audio].name);
    int failed =
        json_object_set_new(root, "audio_field", audio) |
        json_object_set_new(root, "codec", json_string(format_codec_name(builder->codec))) |
        json_object_set_new(root, "longest_key", json_integer(longest_key(&builder->keys)));
    for (size_t i = 0; i < schema->count; i++) {
        const collate_field *info = &schema->fields[i];
        json_t *entry = json_array_get(json_object_get(root, "fields"), i);
        failed |= json_object_set_new(entry, "rate",
                                      info->has_rate ? json_real(info->rate) : json_null());
        failed |= json_object_set_new(entry, "longest", json_integer(info->shape[0]));
        if (builder->fields[i].is_large)
            failed |= describe_forms(info, &builder->fields[i], entry);
    }
    return failed;
}

static int describe_history(const index_builder *builder, json_t *root) {
    int failed = 0;
    for (size_t i = 0; i < builder->schema.count; i++)
        if (builder->fields[i].revision)
            failed |= json_object_set_new(json_array_get(json_object_get(root, "fields"), i),
                                          "revision", json_integer(builder->fields[i].revision));
    return failed |
           json_object_set_new(root, "origin", json_sprintf("%016" PRIx64, builder->origin)) |
           json_object_set_new(root, "identity", json_sprintf("%016" PRIx64, builder->identity));
}

static char *describe(const index_builder *builder, bool is_first_version) {
    json_t *fields = json_array();
    int failed = 0;
    for (size_t i = 0; i < builder->schema.count; i++)
        failed |= json_array_append_new(
            fields, describe_field(&builder->schema.fields[i], &builder->fields[i]));
    json_t *root = json_pack("{sI sI sI so}", "records", (json_int_t)builder->schema.records,
                             "shards", (json_int_t)builder->shard_count, "shard_bytes",
                             (json_int_t)builder->bytes, "fields", fields);
    if (!is_first_version)
        failed |= describe_second_version(builder, root);
    if (builder->identity)
        failed |= describe_history(builder, root);
    char *text = root && !failed ? json_dumps(root, JSON_COMPACT) : NULL;
    json_decref(root);
    return text;
}

/* What version 1 has in place of places. */
typedef struct {
    buffer checksum_offsets, positions, dtypes;
} by_shard;

typedef struct {
    index_builder *builder;
    container file;
    by_shard *lists; /* for each field; NULL in version 2 */
} index_writer;

static collate_status add_by_shard(index_writer *self, const char *name, const builder_field *field,
                                   by_shard *lists, collate_error *error) {
    const index_builder *builder = self->builder;
    const format_place *places = BUFFER_ITEMS(field->places, format_place);
    for (int64_t i = 0; i < builder->schema.records; i++)
        TRY(buffer_append_int64(&lists->checksum_offsets, places[i].first_checksum, error));
    TRY(buffer_append_int64(&lists->checksum_offsets, BUFFER_COUNT(field->checksums, uint64_t),
                            error));
    for (int64_t i = 0; i < builder->shard_count; i++) {
        int64_t first = BUFFER_ITEMS(builder->first_records, int64_t)[i];
        uint16_t form = BUFFER_ITEMS(field->form_numbers, uint16_t)[first];
        uint8_t dtype = (uint8_t)BUFFER_ITEMS(field->forms, value_form)[form].dtype;
        TRY(buffer_append_int64(&lists->positions, places[first].offset, error));
        TRY(buffer_append(&lists->dtypes, &dtype, 1, error));
    }
    TRY(container_add_buffer(&self->file, "fields", name, "checksum_offsets", COLLATE_INT64,
                             &lists->checksum_offsets, error));
    TRY(container_add_buffer(&self->file, "fields", name, "shard_positions", COLLATE_INT64,
                             &lists->positions, error));
    return container_add_buffer(&self->file, "fields", name, "shard_dtypes", COLLATE_UINT8,
                                &lists->dtypes, error);
}

static collate_status add_places(container *file, const char *name, const builder_field *field,
                                 collate_error *error) {
    static const collate_field place = {.ndim = 2, .shape = {0, FORMAT_PLACE_COLUMNS}},
                               mark = {.ndim = 2, .shape = {0, FORMAT_MARK_COLUMNS}},
                               point = {.ndim = 2, .shape = {0, 2}};
    TRY(container_add(file, "fields", name, "places", COLLATE_INT64, field->places.data,
                      BUFFER_COUNT(field->places, format_place), &place, error));
    TRY(container_add(file, "fields", name, "marks", COLLATE_INT64, field->marks.data,
                      BUFFER_COUNT(field->marks, format_mark), &mark, error));
    if (field->seek_points.size > 0)
        TRY(container_add(file, "fields", name, "seek_points", COLLATE_UINT32,
                          field->seek_points.data, BUFFER_COUNT(field->seek_points, seek_point),
                          &point, error));
    return container_add_buffer(file, "fields", name, "forms", COLLATE_UINT16, &field->form_numbers,
                                error);
}

static collate_status add_field(index_writer *self, size_t position, collate_error *error) {
    const collate_field *info = &self->builder->schema.fields[position];
    builder_field *field = &self->builder->fields[position];
    container *file = &self->file;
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
    return self->lists ? add_by_shard(self, name, field, &self->lists[position], error)
                       : add_places(file, name, field, error);
}

static collate_status add_links(index_builder *builder, container *file, collate_error *error) {
    string_set *links = &builder->links;
    if (links->count == 0)
        TRY(buffer_append_int64(&links->offsets, 0, error));
    TRY(container_add_buffer(file, "links", "", "values", COLLATE_TEXT, &links->text, error));
    TRY(container_add_buffer(file, "links", "", "offsets", COLLATE_INT64, &links->offsets, error));
    return container_add_buffer(file, "links", "", "sizes", COLLATE_INT64, &builder->link_sizes,
                                error);
}

static collate_status write_index(index_writer *self, const char *description, const char *path,
                                  collate_error *error) {
    index_builder *builder = self->builder;
    container *file = &self->file;
    TRY(container_add(file, "", "", "schema", COLLATE_UINT8, description,
                      (int64_t)strlen(description), NULL, error));
    TRY(container_add_buffer(file, "keys", "", "values", COLLATE_TEXT, &builder->keys.text, error));
    TRY(container_add_buffer(file, "keys", "", "offsets", COLLATE_INT64, &builder->keys.offsets,
                             error));
    TRY(self->lists ? container_add_buffer(file, "shards", "", "offsets", COLLATE_INT64,
                                           &builder->first_records, error)
                    : add_links(builder, file, error));
    TRY(container_add_buffer(file, "shards", "", "checksums", COLLATE_UINT64,
                             &builder->shard_checksums, error));
    for (size_t i = 0; i < builder->schema.count; i++)
        TRY(add_field(self, i, error));
    format_header header;
    return container_write(file, path, FORMAT_INDEX_MAGIC,
                           self->lists ? FORMAT_FIRST_VERSION : FORMAT_VERSION, &header, error);
}

collate_status builder_write_index(index_builder *builder, const char *path, collate_error *error) {
    bool is_first_version = fits_first_version(builder);
    char *description = describe(builder, is_first_version);
    by_shard *lists = calloc(builder->schema.count + 1, sizeof *lists);
    index_writer self = {.builder = builder, .lists = is_first_version ? lists : NULL};
    collate_status status =
        description && lists ? write_index(&self, description, path, error) : FAIL_MEMORY(error);
    for (size_t i = 0; lists && i < builder->schema.count; i++) {
        buffer_free(&lists[i].checksum_offsets);
        buffer_free(&lists[i].positions);
        buffer_free(&lists[i].dtypes);
    }
    container_free(&self.file);
    free(lists);
    free(description);
    return status;
}
