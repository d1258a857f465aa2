#include "formats/native/places.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* ---- Version 1 ------------------------------------------------------------------------------- */

static collate_status check_shard(const native_source *self, size_t position, int64_t shard,
                                  collate_error *error) {
    const collate_field *info = &self->head.fields[position];
    const field_index *field = &self->head.field_indexes[position];
    const shard_field *shards = &self->shard_fields[position];
    if (shards->dtypes[shard] >= NUMERIC_DTYPES)
        return MALFORMED(error, "unknown element type");
    int64_t first = self->shard_offsets[shard], end = self->shard_offsets[shard + 1];
    /* Buffers are sized by the field's type. A shard of empty arrays may have any. */
    if (field->offsets[end] > field->offsets[first] &&
        dtype_size(shards->dtypes[shard]) > dtype_size(info->dtype))
        return MALFORMED(error, "a shard's element type is wider than its field's");
    int64_t row_bytes = field_width(info) * dtype_size(shards->dtypes[shard]);
    if (size_add(shards->positions[shard],
                 (field->offsets[end] - field->offsets[first]) * row_bytes) == SIZE_HUGE)
        return MALFORMED(error, "a position is out of range");
    for (int64_t i = first; i < end; i++) {
        int64_t bytes = (field->offsets[i + 1] - field->offsets[i]) * row_bytes;
        if (field->checksum_offsets[i + 1] < field->checksum_offsets[i] ||
            field->checksum_offsets[i + 1] - field->checksum_offsets[i] !=
                size_ceil_div(bytes, CHECKSUM_BLOCK_BYTES))
            return MALFORMED(error, "checksums do not match the lengths");
    }
    return COLLATE_OK;
}

static collate_status read_by_shard(native_source *self, directory *from, size_t position,
                                    collate_error *error) {
    field_index *field = &self->head.field_indexes[position];
    shard_field *shards = &self->shard_fields[position];
    int64_t records = self->head.summary.records, count = self->head.summary.shards;
    TRY(directory_find(from, "checksum_offsets", COLLATE_INT64, records + 1,
                       &field->checksum_offsets, error));
    if (field->checksum_offsets[0] != 0)
        return MALFORMED(error, "offsets do not start at 0");
    TRY(directory_find(from, "shard_positions", COLLATE_INT64, count, &shards->positions, error));
    TRY(directory_find(from, "shard_dtypes", COLLATE_UINT8, count, &shards->dtypes, error));
    for (int64_t shard = 0; shard < count; shard++)
        TRY(check_shard(self, position, shard, error));
    return directory_find(from, "checksums", COLLATE_UINT64, field->checksum_offsets[records],
                          &field->checksums, error);
}

static void locate_by_shard(const native_source *self, location *value) {
    const int64_t *offsets = self->head.field_indexes[value->field].offsets;
    const shard_field *shards = &self->shard_fields[value->field];
    int64_t shard = run_of(self->shard_offsets, self->head.summary.shards, value->record);
    value->file = shard;
    value->dtype = shards->dtypes[shard];
    int64_t row_bytes = field_width(&self->head.fields[value->field]) * dtype_size(value->dtype);
    int64_t rows_before = offsets[value->record] - offsets[self->shard_offsets[shard]];
    value->offset = shards->positions[shard] + rows_before * row_bytes;
    value->stored_bytes = value->length * row_bytes;
}

/* ---- Version 2 ------------------------------------------------------------------------------- */

static bool can_decode(const value_form *form, const collate_field *info, bool has_seek_points) {
    if (!form->codec->decode)
        return !form->is_marked;
    bool is_flac = strcmp(form->codec->name, "flac") == 0;
    return (form->dtype == COLLATE_INT16 || form->dtype == COLLATE_FLOAT32) &&
           form->sample_rate > 0 && field_width(info) > 0 &&
           (!is_flac || (has_seek_points && field_width(info) <= FLAC_MOST_CHANNELS));
}

static collate_status read_form(json_t *entry, const collate_field *info, bool has_seek_points,
                                value_form *form, collate_error *error) {
    const char *codec, *dtype;
    if (json_unpack(entry, "{ss ss si si}", "codec", &codec, "dtype", &dtype, "sample_rate",
                    &form->sample_rate, "channel", &form->channel) != 0 ||
        !dtype_parse(dtype, &form->dtype) || form->sample_rate < 0 || form->channel < CHANNELS_MEAN)
        return MALFORMED(error, "a field's forms");
    form->is_marked = json_is_true(json_object_get(entry, "marked"));
    collate_status status = codec_find(codec, &form->codec, error);
    if (status == COLLATE_END)
        return FAIL(error, COLLATE_ERROR_DATA, "it has the codec \"%s\". Upgrade libcollate",
                    codec);
    TRY(status);
    return can_decode(form, info, has_seek_points) ? COLLATE_OK
                                                   : MALFORMED(error, "a field's forms");
}

static collate_status read_forms(native_source *self, size_t position, const json_t *list,
                                 collate_error *error) {
    field_index *field = &self->head.field_indexes[position];
    shard_field *shards = &self->shard_fields[position];
    field->form_count = json_array_size(list);
    field->forms = shards->forms = calloc(field->form_count + 1, sizeof *shards->forms);
    if (!shards->forms)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < field->form_count; i++) {
        TRY(read_form(json_array_get(list, i), &self->head.fields[position],
                      shards->seek_points != NULL, &shards->forms[i], error));
        field->rate_varies |= self->head.fields[position].sample_rate == 0 &&
                              shards->forms[i].sample_rate != shards->forms[0].sample_rate;
    }
    return COLLATE_OK;
}

static collate_status read_by_record(native_source *self, directory *from, size_t position,
                                     const json_t *entry, collate_error *error) {
    shard_field *shards = &self->shard_fields[position];
    int64_t records = self->head.summary.records;
    TRY(directory_find(from, "places", COLLATE_INT64, records * FORMAT_PLACE_COLUMNS,
                       &shards->places, error));
    TRY(directory_find(from, "forms", COLLATE_UINT16, records, &shards->form_numbers, error));
    TRY(directory_find(from, "checksums", COLLATE_UINT64, ANY_COUNT,
                       &self->head.field_indexes[position].checksums, error));
    shards->checksum_count = from->found_count;
    if (json_is_true(json_object_get(entry, "seek_points")))
        TRY(directory_find(from, "seek_points", COLLATE_UINT32, 2 * shards->checksum_count,
                           &shards->seek_points, error));
    TRY(directory_find(from, "marks", COLLATE_INT64, ANY_COUNT, &shards->marks, error));
    shards->mark_count = from->found_count / FORMAT_MARK_COLUMNS;
    return read_forms(self, position, json_object_get(entry, "forms"), error);
}

static bool makes_sense(const native_source *self, const location *value, const format_place *place,
                        const value_form *form) {
    const collate_field *info = &self->head.fields[value->field];
    int64_t blocks = size_ceil_div(place->bytes, CHECKSUM_BLOCK_BYTES);
    if (size_add(place->offset, place->bytes) == SIZE_HUGE ||
        size_add(place->first_checksum, blocks) > self->shard_fields[value->field].checksum_count ||
        size_add(place->start, value->length) == SIZE_HUGE)
        return false;
    if (place->bytes == 0)
        return value->length == 0 || field_width(info) == 0;
    int64_t size = dtype_size(form->dtype), bytes = value->length * field_width(info) * size;
    return place->file >= -self->links.count && place->file < self->head.summary.shards &&
           (bytes == 0 || size <= dtype_size(info->dtype)) &&
           (form->codec->decode ||
            (size_add(place->start, bytes) <= place->bytes && place->start % size == 0));
}

static bool find_mark(const native_source *self, int64_t row, location *value) {
    const shard_field *shards = &self->shard_fields[value->field];
    if (row >= shards->mark_count ||
        !guard_admits(self->head.guard, &shards->marks[row], sizeof *shards->marks))
        return false;
    value->start = shards->marks[row].start;
    value->mark = &shards->marks[row].mark;
    return size_add(value->start, value->length) < SIZE_HUGE;
}

static bool locate_by_record(const native_source *self, location *value) {
    index_guard *guard = self->head.guard;
    const field_index *field = &self->head.field_indexes[value->field];
    const shard_field *shards = &self->shard_fields[value->field];
    const format_place *place = &shards->places[value->record];
    const uint16_t *number = &shards->form_numbers[value->record];
    if (!guard_admits(guard, place, sizeof *place) ||
        !guard_admits(guard, number, sizeof *number) || *number >= field->form_count ||
        !makes_sense(self, value, place, &field->forms[*number]))
        return false;
    int64_t sums = size_ceil_div(place->bytes, CHECKSUM_BLOCK_BYTES) * (int64_t)sizeof(uint64_t);
    value->checksums = field->checksums + place->first_checksum;
    value->seek_points = shards->seek_points ? shards->seek_points + place->first_checksum : NULL;
    if (!guard_admits(guard, value->checksums, sums) ||
        (value->seek_points && !guard_admits(guard, value->seek_points, sums)))
        return false;
    value->start = place->start;
    if (field->forms[*number].is_marked && !find_mark(self, place->start, value))
        return false;
    value->form = &field->forms[*number];
    value->dtype = value->form->dtype;
    if (field->rate_varies)
        value->sample_rate = value->form->sample_rate;
    value->file = place->file;
    value->offset = place->offset;
    value->stored_bytes = place->bytes;
    value->is_linked = place->file < 0;
    return true;
}

collate_status places_read_links(native_source *self, directory *from, collate_error *error) {
    link_table *links = &self->links;
    TRY(directory_find(from, "sizes", COLLATE_INT64, ANY_COUNT, &links->sizes, error));
    links->count = from->found_count;
    TRY(directory_find(from, "offsets", COLLATE_INT64, links->count + 1, &links->offsets, error));
    guard_admits(from->guard, links->offsets + links->count, sizeof *links->offsets);
    TRY(guard_check(from->guard, error));
    return directory_find(from, "values", COLLATE_TEXT, size_max(links->offsets[links->count], 0),
                          &links->paths, error);
}

const char *places_link_path(const native_source *self, int64_t file, int64_t *size) {
    const link_table *links = &self->links;
    index_guard *guard = self->head.guard;
    int64_t link = -1 - file;
    const int64_t *at = links->offsets + link;
    *size = links->sizes[link];
    if (guard_admits(guard, at, 2 * sizeof *at) &&
        guard_admits(guard, links->sizes + link, sizeof *size) && at[0] >= 0 && at[0] < at[1] &&
        at[1] <= links->offsets[links->count] &&
        guard_admits(guard, links->paths + at[0], at[1] - at[0]) && !links->paths[at[1] - 1])
        return links->paths + at[0];
    guard_reject(guard, "malformed index: a link");
    return "";
}

/* ---- Either ---------------------------------------------------------------------------------- */

collate_status places_read(native_source *self, directory *from, size_t field, const json_t *entry,
                           collate_error *error) {
    return from->guard ? read_by_record(self, from, field, entry, error)
                       : read_by_shard(self, from, field, error);
}

void places_locate(location *value) {
    const native_source *self = (const native_source *)value->source;
    if (!self->head.guard) {
        locate_by_shard(self, value);
    } else if (!locate_by_record(self, value)) {
        guard_reject(self->head.guard, "malformed index: a value's place");
        value->is_lost = true;
        /* Resampling expects one of the rates that it was set up for. */
        if (self->head.field_indexes[value->field].rate_varies)
            value->sample_rate = self->shard_fields[value->field].forms[0].sample_rate;
    }
}
