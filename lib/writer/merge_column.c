#include "writer/merge_column.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/convert.h"
#include "dataset/reader.h"
#include "formats/native/places.h"

typedef struct {
    index_builder *builder;
    collate_field *info;
    builder_field *field;
    const source *from;
    const collate_field *theirs;
    size_t position; /* of theirs */
    string_set classes;
    buffer new_ids; /* int64, for each of their classes */
    bool renumbers;
    int64_t first_checksum;
    reader reader;
    buffer elements, ids;
} merging;

/* ---- Classes --------------------------------------------------------------------------------- */

static collate_status match_classes(merging *self, collate_error *error) {
    json_t *own = self->field->classes ? json_loads(self->field->classes, 0, NULL) : NULL;
    collate_status status = self->field->classes && !own ? FAIL_MEMORY(error) : COLLATE_OK;
    for (size_t i = 0; i < json_array_size(own) && status == COLLATE_OK; i++)
        status =
            string_set_add(&self->classes, json_string_value(json_array_get(own, i)), NULL, error);
    json_decref(own);
    TRY(status);
    for (size_t i = 0; self->info->dtype != COLLATE_TEXT && i < self->theirs->class_count; i++) {
        int64_t id;
        TRY(string_set_add(&self->classes, self->theirs->classes[i], &id, error));
        TRY(buffer_append_int64(&self->new_ids, id, error));
        self->renumbers |= id != (int64_t)i;
    }
    return COLLATE_OK;
}

static int64_t id_at(const collate_value *value, int64_t at) {
    return (int64_t)element_as_double(element_load(value->data, value->dtype, at), value->dtype);
}

static collate_status refuse_id(const merging *self, int64_t record, int64_t id,
                                collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA,
                "record \"%s\", field \"%s\": class %" PRId64 " has no name",
                source_key(self->from, record), self->info->name, id);
}

/* A negative id stands for no class, and stays. */
static collate_status renumber(merging *self, int64_t record, collate_value *value,
                               collate_error *error) {
    self->ids.size = 0;
    for (int64_t i = 0; i < value_elements(value); i++) {
        int64_t id = id_at(value, i);
        if (id >= BUFFER_COUNT(self->new_ids, int64_t))
            return refuse_id(self, record, id, error);
        TRY(buffer_append_int64(&self->ids, id < 0 ? id : BUFFER_ITEMS(self->new_ids, int64_t)[id],
                                error));
    }
    value->dtype = COLLATE_INT64;
    value->data = self->ids.data;
    return COLLATE_OK;
}

/* Puts a value in the terms of the builder's field. */
static collate_status translate(merging *self, int64_t record, collate_value *value,
                                collate_error *error) {
    bool wants_text = self->info->dtype == COLLATE_TEXT, is_text = value->dtype == COLLATE_TEXT;
    int64_t id;
    if (is_text && !wants_text) {
        self->ids.size = 0;
        TRY(string_set_add(&self->classes, value->data, &id, error));
        TRY(buffer_append_int64(&self->ids, id, error));
        *value = (collate_value){.dtype = COLLATE_INT64, .data = self->ids.data};
    } else if (wants_text && !is_text) {
        id = id_at(value, 0);
        if (id < 0 || id >= (int64_t)self->theirs->class_count)
            return refuse_id(self, record, id, error);
        *value = (collate_value){.dtype = COLLATE_TEXT, .data = self->theirs->classes[id]};
    } else if (self->renumbers) {
        return renumber(self, record, value, error);
    } else if (self->classes.count > 0 && self->theirs->class_count == 0) {
        for (int64_t i = 0; i < value_elements(value); i++)
            if (id_at(value, i) >= self->classes.count)
                return refuse_id(self, record, id_at(value, i), error);
    }
    return COLLATE_OK;
}

/* ---- Values ---------------------------------------------------------------------------------- */

static collate_status add_to_index(merging *self, const location *found, collate_value *value,
                                   collate_error *error) {
    if (!found->memory) {
        piece whole = {*found, .bytes = location_bytes(found, self->theirs)};
        self->elements.size = 0;
        TRY(buffer_reserve(&self->elements, whole.bytes, error));
        TRY(reader_copy(&self->reader, &whole, self->elements.data, error));
        value->data = self->elements.data;
    }
    TRY(translate(self, found->record, value, error));
    return builder_add_indexed(self->info, self->field, value, error);
}

static collate_status add_place(merging *self, const location *found, collate_error *error) {
    const field_index *index = &self->from->field_indexes[self->position];
    format_place place = {
        found->file + self->builder->shard_count, found->offset, found->stored_bytes,
        self->first_checksum + (found->checksums - index->checksums), found->start};
    value_form form = found->form ? *found->form
                                  : (value_form){&raw_codec, found->dtype, .channel = CHANNELS_ALL};
    form.sample_rate = found->sample_rate;
    if (found->is_linked) {
        int64_t size;
        const char *path = places_link_path((const native_source *)self->from, found->file, &size);
        TRY(builder_add_link(self->builder, path, size, &place.file, error));
    }
    if (found->mark)
        TRY(builder_add_mark(self->field, found->mark, &place, error));
    return builder_add_place(self->field, &place, &form, error);
}

static collate_status take_checksums(merging *self, collate_error *error) {
    const field_index *index = &self->from->field_indexes[self->position];
    const shard_field *stored = &((const native_source *)self->from)->shard_fields[self->position];
    self->first_checksum = BUFFER_COUNT(self->field->checksums, uint64_t);
    return builder_add_checksums(self->field, index->checksums, stored->seek_points,
                                 index->checksum_offsets
                                     ? index->checksum_offsets[self->from->summary.records]
                                     : stored->checksum_count,
                                 error);
}

static collate_status choose_home(merging *self, bool is_part, collate_error *error) {
    builder_field *field = self->field;
    if (self->info->ndim == 0)
        return COLLATE_OK;
    field->is_unplaced |= self->from->field_indexes[self->position].values || self->renumbers;
    if (field->is_unplaced && field->is_large)
        return REFUSE(
            error,
            "field \"%s\" is too long for the index, so its classes cannot be given other "
            "ids. Give the dataset's classes, in their order",
            self->info->name);
    int64_t bytes =
        self->theirs->total_length * field_width(self->theirs) * dtype_size(self->theirs->dtype);
    int64_t records = self->builder->schema.records + self->from->summary.records;
    if (!field->is_unplaced && (!is_part || self->builder->is_part ||
                                field->indexed.bytes.size + bytes > FORMAT_SHORT_BYTES * records))
        builder_make_large(field);
    return field->is_unplaced ? COLLATE_OK : take_checksums(self, error);
}

static collate_status add_value(merging *self, int64_t record, collate_error *error) {
    location found = source_locate(self->from, self->position, record);
    if (found.is_lost)
        return source_check(self->from, error);
    collate_value value = {.dtype = found.dtype, .ndim = self->theirs->ndim, .data = found.memory};
    memcpy(value.shape, self->theirs->shape, sizeof value.shape);
    value.shape[0] = found.length;
    if (value.ndim > 0 && !self->field->is_unplaced)
        TRY(add_place(self, &found, error));
    if (!self->field->is_large)
        return add_to_index(self, &found, &value, error);
    schema_note(self->info, &value);
    return buffer_append_int64(&self->field->offsets, self->info->total_length, error);
}

/* Rates may differ between kept records, but none may be missing where others have one. */
static collate_status check_rates(const merging *self, collate_error *error) {
    int64_t count = BUFFER_COUNT(self->field->forms, value_form), unknown = 0;
    for (int64_t i = 0; i < count; i++)
        unknown += BUFFER_ITEMS(self->field->forms, value_form)[i].sample_rate == 0;
    if (unknown == 0 || unknown == count)
        return COLLATE_OK;
    return REFUSE(error,
                  "the audio in field \"%s\" has a rate in only one of the two. Give the other its "
                  "sample_rate",
                  self->info->name);
}

static collate_status add_values(merging *self, bool is_part, collate_error *error) {
    TRY(match_classes(self, error));
    TRY(choose_home(self, is_part, error));
    for (int64_t i = 0; i < self->from->summary.records; i++)
        TRY(add_value(self, i, error));
    TRY(check_rates(self, error));
    self->field->revision =
        size_max(self->field->revision, self->from->field_indexes[self->position].revision);
    self->info->class_count = (size_t)self->classes.count;
    return self->classes.count ? builder_store_classes(self->field, &self->classes, error)
                               : COLLATE_OK;
}

collate_status merge_column(index_builder *builder, const source *from, size_t field, bool is_part,
                            collate_error *error) {
    int64_t own = string_set_find(&builder->schema.names, from->fields[field].name);
    merging self = {builder, &builder->schema.fields[own], &builder->fields[own],
                    from,    &from->fields[field],         .position = field};
    reader_start(&self.reader, NULL, NULL);
    collate_status status = add_values(&self, is_part, error);
    reader_stop(&self.reader);
    string_set_free(&self.classes);
    buffer_free(&self.new_ids);
    buffer_free(&self.elements);
    buffer_free(&self.ids);
    return status;
}
