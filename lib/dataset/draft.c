#include "dataset/draft.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "dataset/container.h"

static collate_status start(draft *draft, collate_error *error) {
    draft->fields = calloc(draft->schema.count + 1, sizeof *draft->fields);
    if (!draft->fields)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < draft->schema.count; i++) {
        TRY(buffer_append_int64(&draft->fields[i].offsets, 0, error));
        TRY(buffer_append_int64(&draft->fields[i].checksum_offsets, 0, error));
    }
    return buffer_append_int64(&draft->first_records, 0, error);
}

static collate_status add_value(draft *draft, collate_field *info, draft_field *field,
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
    draft->shard_bytes += field->shard.bytes.size - before;
    return buffer_append_int64(&field->offsets, info->total_length, error);
}

collate_status draft_add(draft *draft, const char *key, const collate_value *const *values,
                         collate_error *error) {
    if (!draft->fields)
        TRY(start(draft, error));
    TRY(string_set_add(&draft->keys, key, NULL, error));
    for (size_t i = 0; i < draft->schema.count; i++)
        TRY(add_value(draft, &draft->schema.fields[i], &draft->fields[i], values[i], error));
    draft->schema.records++;
    return COLLATE_OK;
}

static collate_status add_checksums(draft_field *field, const char *record, int64_t bytes,
                                    collate_error *error) {
    for (int64_t at = 0; at < bytes; at += FORMAT_BLOCK_BYTES) {
        uint64_t sum = checksum(record + at, (size_t)size_min(FORMAT_BLOCK_BYTES, bytes - at));
        TRY(buffer_append(&field->checksums, &sum, sizeof sum, error));
    }
    return buffer_append_int64(&field->checksum_offsets, BUFFER_COUNT(field->checksums, uint64_t),
                               error);
}

static collate_status keep_if_short(const collate_field *info, draft_field *field, int64_t records,
                                    collate_error *error) {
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
static collate_status prepare_field(draft *draft, size_t position, buffer *offsets, container *file,
                                    collate_error *error) {
    const collate_field *info = &draft->schema.fields[position];
    draft_field *field = &draft->fields[position];
    if (field->shard.bytes.size == 0)
        field->shard.dtype = info->dtype;
    TRY(buffer_reserve(&field->shard.bytes, 0, error));

    int64_t first = BUFFER_ITEMS(draft->first_records, int64_t)[draft->shard_count];
    int64_t count = draft->schema.records - first;
    const int64_t *rows = BUFFER_ITEMS(field->offsets, int64_t) + first;
    int64_t row_bytes = field_width(info) * dtype_size(field->shard.dtype);
    TRY(buffer_append_int64(offsets, 0, error));
    for (int64_t i = 0; i < count; i++) {
        TRY(buffer_append_int64(offsets, rows[i + 1] - rows[0], error));
        TRY(add_checksums(field, field->shard.bytes.data + (rows[i] - rows[0]) * row_bytes,
                          (rows[i + 1] - rows[i]) * row_bytes, error));
    }
    TRY(keep_if_short(info, field, draft->schema.records, error));
    TRY(container_add(file, "", info->name, "values", field->shard.dtype, field->shard.bytes.data,
                      rows[count] - rows[0], info, error));
    return container_add_buffer(file, "", info->name, "offsets", COLLATE_INT64, offsets, error);
}

static collate_status write_shard(draft *draft, const char *path, buffer *offsets, container *file,
                                  collate_error *error) {
    for (size_t i = 0; i < draft->schema.count; i++)
        if (draft->schema.fields[i].ndim > 0)
            TRY(prepare_field(draft, i, &offsets[i], file, error));
    format_header header;
    TRY(container_write(file, path, FORMAT_SHARD_MAGIC, &header, error));

    for (size_t i = 0, array = 0; i < draft->schema.count; i++) {
        draft_field *field = &draft->fields[i];
        if (draft->schema.fields[i].ndim == 0)
            continue;
        const container_array *values = &BUFFER_ITEMS(file->arrays, container_array)[2 * array++];
        uint8_t dtype = (uint8_t)values->dtype;
        TRY(buffer_append_int64(&field->shard_positions, values->position, error));
        TRY(buffer_append(&field->shard_dtypes, &dtype, 1, error));
        field->shard.bytes.size = 0;
    }
    draft->shard_count++;
    draft->shard_bytes = 0;
    draft->bytes += header.bytes;
    TRY(buffer_append(&draft->shard_checksums, &header.checksum, sizeof header.checksum, error));
    return buffer_append_int64(&draft->first_records, draft->schema.records, error);
}

collate_status draft_write_shard(draft *draft, const char *path, collate_error *error) {
    size_t count = draft->schema.count;
    buffer *offsets = calloc(count + 1, sizeof *offsets);
    if (!offsets)
        return FAIL_MEMORY(error);
    container file = {0};
    collate_status status = write_shard(draft, path, offsets, &file, error);
    container_free(&file);
    for (size_t i = 0; i < count; i++)
        buffer_free(&offsets[i]);
    free(offsets);
    return status;
}

void draft_free(draft *draft) {
    for (size_t i = 0; draft->fields && i < draft->schema.count; i++) {
        draft_field *field = &draft->fields[i];
        buffer_free(&field->indexed.bytes);
        buffer_free(&field->offsets);
        buffer_free(&field->shard.bytes);
        buffer_free(&field->checksums);
        buffer_free(&field->checksum_offsets);
        buffer_free(&field->shard_positions);
        buffer_free(&field->shard_dtypes);
        free(field->classes);
    }
    free(draft->fields);
    schema_free(&draft->schema);
    string_set_free(&draft->keys);
    buffer_free(&draft->first_records);
    buffer_free(&draft->shard_checksums);
}
