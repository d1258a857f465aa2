#include "writer/index_builder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

collate_status builder_start(index_builder *builder, collate_error *error) {
    struct spool *spool = builder->spool;
    builder->fields = calloc(builder->schema.count + 1, sizeof *builder->fields);
    if (!builder->fields)
        return FAIL_MEMORY(error);
    builder->keys = builder->links = string_set_in(spool);
    builder->link_sizes.spool = spool;
    for (size_t i = 0; i < builder->schema.count; i++) {
        builder_field *field = &builder->fields[i];
        field->indexed.bytes.spool = field->offsets.spool = field->places.spool = spool;
        field->form_numbers.spool = field->checksums.spool = field->seek_points.spool = spool;
        field->marks.spool = field->shared_checksums.spool = spool;
        field->shared_files = string_set_in(spool);
        field->is_coded = builder->schema.fields[i].is_audio && builder->codec != CODEC_RAW;
        field->is_large = builder->schema.fields[i].is_audio;
        TRY(buffer_append_int64(&field->offsets, 0, error));
    }
    return buffer_append_int64(&builder->first_records, 0, error);
}

void builder_make_large(builder_field *field) {
    field->is_large = true;
    buffer_free(&field->indexed.bytes);
}

collate_status builder_add_indexed(collate_field *info, builder_field *field,
                                   const collate_value *value, collate_error *error) {
    schema_note(info, value);
    if (value->dtype == COLLATE_TEXT) {
        buffer *text = &field->indexed.bytes;
        TRY(buffer_append(text, value->data, (int64_t)strlen(value->data) + 1, error));
        return buffer_append_int64(&field->offsets, text->size, error);
    }
    TRY(column_append(&field->indexed, value->data, value->dtype, value_elements(value), false,
                      error));
    return value->ndim ? buffer_append_int64(&field->offsets, info->total_length, error)
                       : COLLATE_OK;
}

static bool is_same_form(const value_form *one, const value_form *other) {
    return one->codec == other->codec && one->dtype == other->dtype &&
           one->sample_rate == other->sample_rate && one->channel == other->channel &&
           one->is_marked == other->is_marked;
}

collate_status builder_add_place(builder_field *field, const format_place *place,
                                 const value_form *form, collate_error *error) {
    int64_t count = BUFFER_COUNT(field->forms, value_form), number = 0;
    while (number < count && !is_same_form(&BUFFER_ITEMS(field->forms, value_form)[number], form))
        number++;
    if (number == FORMAT_MOST_FORMS)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "a field can have audio of %d kinds and rates. Resample it to one rate",
                    FORMAT_MOST_FORMS);
    if (number == count)
        TRY(buffer_append(&field->forms, form, sizeof *form, error));
    TRY(buffer_append(&field->form_numbers, &(uint16_t){(uint16_t)number}, sizeof(uint16_t),
                      error));
    return buffer_append(&field->places, place, sizeof *place, error);
}

collate_status builder_add_mark(builder_field *field, const seek_mark *mark, format_place *place,
                                collate_error *error) {
    format_mark row = {place->start, *mark};
    place->start = BUFFER_COUNT(field->marks, format_mark);
    return buffer_append(&field->marks, &row, sizeof row, error);
}

collate_status builder_add_link(index_builder *builder, const char *path, int64_t size,
                                int64_t *file, collate_error *error) {
    int64_t link;
    TRY(string_set_add(&builder->links, path, &link, error));
    *file = -1 - link;
    if (link == BUFFER_COUNT(builder->link_sizes, int64_t))
        return buffer_append_int64(&builder->link_sizes, size, error);
    if (BUFFER_ITEMS(builder->link_sizes, int64_t)[link] == size)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA, "%s has changed since earlier records were linked to it",
                path);
}

static collate_status append_zeros(buffer *to, int64_t bytes, collate_error *error) {
    TRY(buffer_reserve(to, bytes, error));
    memset(to->data + to->size, 0, (size_t)bytes);
    to->size += bytes;
    return COLLATE_OK;
}

collate_status builder_add_checksums(builder_field *field, const uint64_t *checksums,
                                     const seek_point *seek_points, int64_t count,
                                     collate_error *error) {
    _Static_assert(sizeof *checksums == sizeof *seek_points, "so the sizes of the two compare");
    int64_t bytes = count * (int64_t)sizeof *checksums;
    if (seek_points) {
        TRY(append_zeros(&field->seek_points, field->checksums.size - field->seek_points.size,
                         error));
        TRY(buffer_append(&field->seek_points, seek_points, bytes, error));
    }
    TRY(buffer_append(&field->checksums, checksums, bytes, error));
    if (field->seek_points.size == 0)
        return COLLATE_OK;
    return append_zeros(&field->seek_points, field->checksums.size - field->seek_points.size,
                        error);
}

/* The segments of a recording have the checksums that its first one brought. */
static collate_status share_checksums(builder_field *field, const coded_value *coded,
                                      format_place *place, collate_error *error) {
    char name[64];
    snprintf(name, sizeof name, "%" PRId64 " %" PRId64 " %" PRId64, place->file, place->offset,
             place->bytes);
    int64_t number;
    TRY(string_set_add(&field->shared_files, name, &number, error));
    if (number < BUFFER_COUNT(field->shared_checksums, int64_t)) {
        place->first_checksum = BUFFER_ITEMS(field->shared_checksums, int64_t)[number];
        return COLLATE_OK;
    }
    TRY(buffer_append_int64(&field->shared_checksums, place->first_checksum, error));
    TRY(coding_hash_file(coded, &field->checksums, error));
    return builder_add_checksums(field, NULL, NULL, 0, error);
}

/* A place in the filling shard counts from the field's bytes, until the shard is written. */
static collate_status add_coded(index_builder *builder, builder_field *field,
                                const coded_value *coded, collate_error *error) {
    format_place place = {builder->shard_count, coded->offset, coded->size,
                          BUFFER_COUNT(field->checksums, uint64_t), coded->start};
    buffer *shard = &field->shard.bytes;
    if (coded->path) {
        TRY(builder_add_link(builder, coded->path, coded->file_size, &place.file, error));
    } else {
        if (!coded->form.codec->decode) /* samples are used where they are mapped */
            TRY(append_zeros(shard, size_round_up(shard->size, 8) - shard->size, error));
        place.offset = shard->size;
        place.bytes = coded->bytes.size;
        TRY(buffer_append(shard, coded->bytes.data, place.bytes, error));
        builder->shard_bytes += place.bytes;
    }
    if (coded->path && coded->checksums.size == 0)
        TRY(share_checksums(field, coded, &place, error));
    else
        TRY(builder_add_checksums(
            field, BUFFER_ITEMS(coded->checksums, uint64_t),
            coded->seek_points.size ? BUFFER_ITEMS(coded->seek_points, seek_point) : NULL,
            BUFFER_COUNT(coded->checksums, uint64_t), error));
    if (coded->form.is_marked)
        TRY(builder_add_mark(field, &coded->mark, &place, error));
    return builder_add_place(field, &place, &coded->form, error);
}

static collate_status add_value(index_builder *builder, size_t position, const collate_value *value,
                                const coded_value *coded, collate_error *error) {
    collate_field *info = &builder->schema.fields[position];
    builder_field *field = &builder->fields[position];
    if (value->ndim == 0)
        return builder_add_indexed(info, field, value, error);
    if (field->is_coded) {
        collate_value decoded = *value;
        decoded.dtype = coded->form.dtype;
        schema_note(info, &decoded);
        TRY(add_coded(builder, field, coded, error));
    } else {
        schema_note(info, value);
        int64_t before = field->shard.bytes.size;
        TRY(column_append(&field->shard, value->data, value->dtype, value_elements(value),
                          info->is_audio, error));
        builder->shard_bytes += field->shard.bytes.size - before;
    }
    return buffer_append_int64(&field->offsets, info->total_length, error);
}

collate_status builder_add(index_builder *builder, const char *key,
                           const collate_value *const *values, const coded_value *const *coded,
                           collate_error *error) {
    if (!builder->fields)
        TRY(builder_start(builder, error));
    TRY(string_set_add(&builder->keys, key, NULL, error));
    for (size_t i = 0; i < builder->schema.count; i++)
        TRY(add_value(builder, i, values[i], coded[i], error));
    builder->schema.records++;
    return COLLATE_OK;
}

void builder_free(index_builder *builder) {
    for (size_t i = 0; builder->fields && i < builder->schema.count; i++) {
        builder_field *field = &builder->fields[i];
        buffer *all[] = {&field->indexed.bytes, &field->offsets,      &field->shard.bytes,
                         &field->places,        &field->form_numbers, &field->forms,
                         &field->checksums,     &field->seek_points,  &field->shared_checksums,
                         &field->marks};
        for (size_t j = 0; j < COUNT_OF(all); j++)
            buffer_free(all[j]);
        string_set_free(&field->shared_files);
        free(field->classes);
    }
    free(builder->fields);
    schema_free(&builder->schema);
    string_set_free(&builder->keys);
    string_set_free(&builder->links);
    buffer_free(&builder->link_sizes);
    buffer_free(&builder->first_records);
    buffer_free(&builder->shard_checksums);
    *builder = (index_builder){.spool = builder->spool};
}
