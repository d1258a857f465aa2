#include "writer/index_builder.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "writer/container.h"

static collate_status start(index_builder *builder, collate_error *error) {
    builder->fields = calloc(builder->schema.count + 1, sizeof *builder->fields);
    if (!builder->fields)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < builder->schema.count; i++) {
        TRY(buffer_append_int64(&builder->fields[i].offsets, 0, error));
        TRY(buffer_append_int64(&builder->fields[i].checksum_offsets, 0, error));
    }
    return buffer_append_int64(&builder->first_records, 0, error);
}

static collate_status add_value(index_builder *builder, collate_field *info, builder_field *field,
                                const collate_value *value, collate_error *error) {
    schema_note(info, value);
    if (value->dtype == COLLATE_TEXT) {
        buffer *text = &field->indexed.bytes;
        TRY(buffer_append(text, value->data, (int64_t)strlen(value->data) + 1, error));
        return buffer_append_int64(&field->offsets, text->size, error);
    }
    if (value->ndim == 0)
        return column_append(&field->indexed, value->data, value->dtype, 1, false, error);

    int64_t before = field->shard.bytes.size;
    TRY(column_append(&field->shard, value->data, value->dtype, value_elements(value),
                      info->is_audio, error));
    builder->shard_bytes += field->shard.bytes.size - before;
    return buffer_append_int64(&field->offsets, info->total_length, error);
}

collate_status builder_add(index_builder *builder, const char *key,
                           const collate_value *const *values, collate_error *error) {
    if (!builder->fields)
        TRY(start(builder, error));
    TRY(string_set_add(&builder->keys, key, NULL, error));
    for (size_t i = 0; i < builder->schema.count; i++)
        TRY(add_value(builder, &builder->schema.fields[i], &builder->fields[i], values[i], error));
    builder->schema.records++;
    return COLLATE_OK;
}

static collate_status add_checksums(builder_field *field, const char *record, int64_t bytes,
                                    collate_error *error) {
    for (int64_t at = 0; at < bytes; at += CHECKSUM_BLOCK_BYTES) {
        uint64_t sum = checksum(record + at, (size_t)size_min(CHECKSUM_BLOCK_BYTES, bytes - at));
        TRY(buffer_append(&field->checksums, &sum, sizeof sum, error));
    }
    return buffer_append_int64(&field->checksum_offsets, BUFFER_COUNT(field->checksums, uint64_t),
                               error);
}

static collate_status keep_if_short(const collate_field *info, builder_field *field,
                                    int64_t records, collate_error *error) {
    field->is_large |= info->is_audio || field->indexed.bytes.size + field->shard.bytes.size >
                                             FORMAT_SHORT_BYTES * records;
    if (field->is_large) {
        buffer_free(&field->indexed.bytes);
        return COLLATE_OK;
    }
    return column_append(&field->indexed, field->shard.bytes.data, field->shard.dtype,
                         column_count(&field->shard), false, error);
}

/* `offsets` gets the shard's own, which count from its first record. */
static collate_status prepare_field(index_builder *builder, size_t position, buffer *offsets,
                                    container *file, collate_error *error) {
    const collate_field *info = &builder->schema.fields[position];
    builder_field *field = &builder->fields[position];
    if (field->shard.bytes.size == 0)
        field->shard.dtype = info->dtype;
    TRY(buffer_reserve(&field->shard.bytes, 0, error));

    int64_t first = BUFFER_ITEMS(builder->first_records, int64_t)[builder->shard_count];
    int64_t count = builder->schema.records - first;
    const int64_t *rows = BUFFER_ITEMS(field->offsets, int64_t) + first;
    int64_t row_bytes = field_width(info) * dtype_size(field->shard.dtype);
    TRY(buffer_append_int64(offsets, 0, error));
    for (int64_t i = 0; i < count; i++) {
        TRY(buffer_append_int64(offsets, rows[i + 1] - rows[0], error));
        TRY(add_checksums(field, field->shard.bytes.data + (rows[i] - rows[0]) * row_bytes,
                          (rows[i + 1] - rows[i]) * row_bytes, error));
    }
    TRY(keep_if_short(info, field, builder->schema.records, error));
    TRY(container_add(file, "", info->name, "values", field->shard.dtype, field->shard.bytes.data,
                      rows[count] - rows[0], info, error));
    return container_add_buffer(file, "", info->name, "offsets", COLLATE_INT64, offsets, error);
}

static collate_status write_shard(index_builder *builder, const char *path, buffer *offsets,
                                  container *file, collate_error *error) {
    for (size_t i = 0; i < builder->schema.count; i++)
        if (builder->schema.fields[i].ndim > 0)
            TRY(prepare_field(builder, i, &offsets[i], file, error));
    format_header header;
    TRY(container_write(file, path, FORMAT_SHARD_MAGIC, FORMAT_FIRST_VERSION, &header, error));

    for (size_t i = 0, array = 0; i < builder->schema.count; i++) {
        builder_field *field = &builder->fields[i];
        if (builder->schema.fields[i].ndim == 0)
            continue;
        const container_array *values = &BUFFER_ITEMS(file->arrays, container_array)[2 * array++];
        uint8_t dtype = (uint8_t)values->dtype;
        TRY(buffer_append_int64(&field->shard_positions, values->position, error));
        TRY(buffer_append(&field->shard_dtypes, &dtype, 1, error));
        field->shard.bytes.size = 0;
    }
    builder->shard_count++;
    builder->shard_bytes = 0;
    builder->bytes += header.bytes;
    TRY(buffer_append(&builder->shard_checksums, &header.checksum, sizeof header.checksum, error));
    return buffer_append_int64(&builder->first_records, builder->schema.records, error);
}

collate_status builder_write_shard(index_builder *builder, const char *path, collate_error *error) {
    size_t count = builder->schema.count;
    buffer *offsets = calloc(count + 1, sizeof *offsets);
    if (!offsets)
        return FAIL_MEMORY(error);
    container file = {0};
    collate_status status = write_shard(builder, path, offsets, &file, error);
    container_free(&file);
    for (size_t i = 0; i < count; i++)
        buffer_free(&offsets[i]);
    free(offsets);
    return status;
}

void builder_free(index_builder *builder) {
    for (size_t i = 0; builder->fields && i < builder->schema.count; i++) {
        builder_field *field = &builder->fields[i];
        buffer_free(&field->indexed.bytes);
        buffer_free(&field->offsets);
        buffer_free(&field->shard.bytes);
        buffer_free(&field->checksums);
        buffer_free(&field->checksum_offsets);
        buffer_free(&field->shard_positions);
        buffer_free(&field->shard_dtypes);
        free(field->classes);
    }
    free(builder->fields);
    schema_free(&builder->schema);
    string_set_free(&builder->keys);
    buffer_free(&builder->first_records);
    buffer_free(&builder->shard_checksums);
}
