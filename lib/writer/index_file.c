/* Writing a builder's index.h5. formats/native/index.c is its counterpart. */
#include <stdlib.h>
#include <string.h>

#include "writer/container.h"
#include "writer/index_schema.h"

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
    char *description = index_describe(builder, is_first_version);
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
