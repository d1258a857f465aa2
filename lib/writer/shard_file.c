/* Writing a builder's shard, which gives its values their places. */
#include <stdlib.h>

#include "writer/container.h"
#include "writer/index_builder.h"

static int64_t first_record(const index_builder *builder) {
    return BUFFER_ITEMS(builder->first_records, int64_t)[builder->shard_count];
}

static collate_status keep_if_short(const index_builder *builder, builder_field *field,
                                    collate_error *error) {
    if (field->is_large || builder->is_part ||
        field->indexed.bytes.size + field->shard.bytes.size >
            FORMAT_SHORT_BYTES * builder->schema.records) {
        builder_make_large(field);
        return COLLATE_OK;
    }
    return column_append(&field->indexed, field->shard.bytes.data, field->shard.dtype,
                         column_count(&field->shard), false, error);
}

/* The type of plain values is known only now. `offsets` gets the shard's own. */
static collate_status add_plain(index_builder *builder, size_t position, buffer *offsets,
                                container *file, collate_error *error) {
    const collate_field *info = &builder->schema.fields[position];
    builder_field *field = &builder->fields[position];
    if (field->shard.bytes.size == 0)
        field->shard.dtype = info->dtype;
    TRY(buffer_reserve(&field->shard.bytes, 0, error));

    int64_t count = builder->schema.records - first_record(builder);
    const int64_t *rows = BUFFER_ITEMS(field->offsets, int64_t) + first_record(builder);
    int64_t row_bytes = field_width(info) * dtype_size(field->shard.dtype);
    value_form form = {&raw_codec, field->shard.dtype, info->sample_rate, .channel = CHANNELS_ALL};
    TRY(buffer_append_int64(offsets, 0, error));
    for (int64_t i = 0; i < count; i++) {
        format_place place = {.file = builder->shard_count,
                              .offset = (rows[i] - rows[0]) * row_bytes,
                              .bytes = (rows[i + 1] - rows[i]) * row_bytes,
                              .first_checksum = BUFFER_COUNT(field->checksums, uint64_t)};
        TRY(buffer_append_int64(offsets, rows[i + 1] - rows[0], error));
        TRY(coding_hash(field->shard.bytes.data + place.offset, place.bytes, &field->checksums,
                        error));
        TRY(builder_add_place(field, &place, &form, error));
    }
    TRY(keep_if_short(builder, field, error));
    TRY(container_add(file, "", info->name, "values", field->shard.dtype, field->shard.bytes.data,
                      rows[count] - rows[0], info, error));
    return container_add_buffer(file, "", info->name, "offsets", COLLATE_INT64, offsets, error);
}

static collate_status fill(index_builder *builder, buffer *offsets, container *file,
                           collate_error *error) {
    for (size_t i = 0; i < builder->schema.count; i++) {
        const collate_field *info = &builder->schema.fields[i];
        if (builder->fields[i].is_coded)
            TRY(container_add_buffer(file, "", info->name, "bytes", COLLATE_UINT8,
                                     &builder->fields[i].shard.bytes, error));
        else if (info->ndim > 0 && !builder->fields[i].is_unplaced)
            TRY(add_plain(builder, i, &offsets[i], file, error));
    }
    return COLLATE_OK;
}

static void settle_places(index_builder *builder, const container *file) {
    const container_array *array = BUFFER_ITEMS(file->arrays, container_array);
    for (size_t i = 0; i < builder->schema.count; i++) {
        builder_field *field = &builder->fields[i];
        if (builder->schema.fields[i].ndim == 0 || field->is_unplaced)
            continue;
        format_place *places = BUFFER_ITEMS(field->places, format_place);
        for (int64_t record = first_record(builder); record < builder->schema.records; record++)
            places[record].offset += places[record].file < 0 ? 0 : array->position;
        array += field->is_coded ? 1 : 2;
        field->shard.bytes.size = 0;
    }
}

static collate_status write_shard(index_builder *builder, const char *path, buffer *offsets,
                                  container *file, collate_error *error) {
    TRY(fill(builder, offsets, file, error));
    if (builder->codec == CODEC_LINK && builder->shard_bytes == 0)
        return COLLATE_OK;
    format_header header;
    TRY(container_write(file, path, FORMAT_SHARD_MAGIC, FORMAT_FIRST_VERSION, &header, error));
    settle_places(builder, file);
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
