#include "writer/merge.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/spool.h"
#include "formats/native/places.h"
#include "writer/merge_column.h"

collate_status merge_open(const char *folder, spool *spool, source **out, collate_error *error) {
    static const source_type *const types[] = {&native_source_type, NULL};
    TRY(source_open(types, folder, settings_of(NULL), out, error));
    const native_source *native = (const native_source *)*out;
    if (native->index.bytes >= SPOOL_LEAST_BYTES)
        TRY(spool_watch(spool, native->index.data, native->index.bytes, error));
    return index_verify(native, error);
}

void merge_close(spool *spool, source *source) {
    if (source)
        spool_release(spool, ((const native_source *)source)->index.data);
    source_close(source);
}

/* ---- Whether fields fit together ------------------------------------------------------------- */

static bool has_same_shape(const collate_field *one, const collate_field *other) {
    return one->ndim == other->ndim &&
           memcmp(one->shape + 1, other->shape + 1,
                  (size_t)size_max(one->ndim - 1, 0) * sizeof *one->shape) == 0;
}

/* A class can come as its name or as an id that has one. */
static bool is_name(const collate_field *field) {
    return field->ndim == 0 && (field->dtype == COLLATE_TEXT || field->class_count > 0);
}

static const char *difference(const collate_field *own, const collate_field *added) {
    bool is_text = added->dtype == COLLATE_TEXT;
    if (is_name(own) && is_name(added))
        return NULL;
    if (is_text && own->class_count > 0)
        return "is text here, but lists of classes in the dataset. Give the option multi_label";
    if (is_text || own->dtype == COLLATE_TEXT)
        return is_text ? "is text here, but not in the dataset"
                       : "is text in the dataset, but not here";
    bool are_empty =
        own->ndim > 0 && added->ndim > 0 && !(own->total_length && added->total_length);
    if (!are_empty && !has_same_shape(own, added))
        return "has another shape than in the dataset";
    if (own->is_audio != added->is_audio)
        return "is audio in only one of the two. Give the dataset's audio_field and audio_fields";
    if (added->has_rate && (!own->has_rate || own->rate != added->rate))
        return "has another field_rate than in the dataset";
    if (added->class_count > 0 && own->class_count == 0)
        return "has class names here, but its ids in the dataset have none";
    return NULL;
}

static collate_status compare_field(const index_builder *builder, const collate_field *added,
                                    collate_error *error) {
    const schema *schema = &builder->schema;
    int64_t position = string_set_find(&schema->names, added->name);
    if (position < 0)
        return REFUSE(error, "the dataset has no field \"%s\". Leave it out with the option fields",
                      added->name);
    const collate_field *own = &schema->fields[position];
    const char *problem = difference(own, added);
    if (problem)
        return REFUSE(error, "field \"%s\" %s", added->name, problem);
    bool can_vary = builder->codec >= CODEC_KEEP && own->rate == 0;
    if (own->sample_rate != added->sample_rate && !can_vary)
        return REFUSE(error,
                      "the audio in field \"%s\" is at %d Hz, but the dataset's is at %d Hz (0 is "
                      "unknown). Give the option sample_rate",
                      added->name, added->sample_rate, own->sample_rate);
    return COLLATE_OK;
}

collate_status merge_compare(const index_builder *builder, const collate_field *fields,
                             size_t count, int audio, collate_error *error) {
    const schema *schema = &builder->schema;
    for (size_t i = 0; i < count; i++)
        TRY(compare_field(builder, &fields[i], error));
    for (size_t i = 0; i < schema->count; i++)
        if (fields_position(fields, count, schema->fields[i].name) < 0)
            return REFUSE(error, "field \"%s\" is missing, but the dataset has it",
                          schema->fields[i].name);
    if (audio >= 0 && strcmp(fields[audio].name, schema->fields[schema->audio].name) != 0)
        return REFUSE(error, "the dataset's main audio field is \"%s\". Give it as audio_field",
                      schema->fields[schema->audio].name);
    return COLLATE_OK;
}

/* ---- The whole ------------------------------------------------------------------------------- */

/* A field of `later` takes the place of its namesake. `later` may be NULL. */
static collate_status take_fields(index_builder *builder, const source *first, const source *later,
                                  collate_error *error) {
    schema *schema = &builder->schema;
    size_t count = first->field_count + (later ? later->field_count : 0);
    schema->fields = calloc(count + 1, sizeof *schema->fields);
    if (!schema->fields)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const collate_field *model =
            i < first->field_count ? &first->fields[i] : &later->fields[i - first->field_count];
        int64_t position;
        TRY(string_set_add(&schema->names, model->name, &position, error));
        collate_field *field = &schema->fields[position];
        *field = *model;
        field->shape[0] = field->total_length = 0;
        field->classes = NULL;
    }
    schema->count = (size_t)schema->names.count;
    for (size_t i = 0; i < schema->count; i++)
        schema->fields[i].name = string_set_at(&schema->names, (int64_t)i);
    schema->audio = first->audio;
    if (schema->audio < 0 || !schema->fields[schema->audio].is_audio)
        schema->audio = fields_find_audio(schema->fields, schema->count, NULL);
    return builder_start(builder, error);
}

static collate_status take_keys(index_builder *builder, const source *from, int64_t first_position,
                                collate_error *error) {
    if (first_position + builder->keys.count + from->summary.records > INT32_MAX)
        return FAIL(error, COLLATE_ERROR_STATE, "a dataset holds at most %d records", INT32_MAX);
    for (int64_t i = 0; i < from->summary.records; i++) {
        const char *key = source_key(from, i);
        char position[24];
        int64_t number, expected = builder->keys.count;
        if (*key == *POSITION_KEY_MARK) {
            snprintf(position, sizeof position, "%" PRId64, first_position + expected);
            key = position;
        }
        TRY(string_set_add(&builder->keys, key, &number, error));
        if (number != expected)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "record \"%s\": an earlier record has the same key", key);
    }
    return COLLATE_OK;
}

static collate_status take_shards(index_builder *builder, const source *from,
                                  collate_error *error) {
    const native_source *native = (const native_source *)from;
    int64_t count = from->summary.shards, codec = format_codec_number(from->summary.codec);
    builder->codec = size_max(builder->codec, codec);
    builder->is_scattered |= !native->shard_offsets;
    builder->shard_count += count;
    builder->bytes += from->summary.bytes - native->index.bytes;
    for (int64_t i = 1; native->shard_offsets && i <= count; i++)
        TRY(buffer_append_int64(&builder->first_records,
                                builder->schema.records + native->shard_offsets[i], error));
    return buffer_append(&builder->shard_checksums, native->shard_checksums,
                         count * (int64_t)sizeof(uint64_t), error);
}

collate_status merge_records(index_builder *builder, const source *from, bool is_part,
                             int64_t first_position, collate_error *error) {
    TRY(builder->fields
            ? merge_compare(builder, from->fields, from->field_count, from->audio, error)
            : take_fields(builder, from, NULL, error));
    TRY(take_keys(builder, from, first_position, error));
    for (size_t i = 0; i < from->field_count; i++)
        TRY(merge_column(builder, from, i, is_part, error));
    TRY(take_shards(builder, from, error));
    builder->schema.records += from->summary.records;
    return source_check(from, error);
}

collate_status merge_fields(index_builder *builder, const source *old, const source *added,
                            collate_error *error) {
    TRY(take_fields(builder, old, added, error));
    TRY(take_keys(builder, old, 0, error));
    for (size_t i = 0; i < old->field_count; i++)
        if (fields_position(added->fields, added->field_count, old->fields[i].name) < 0)
            TRY(merge_column(builder, old, i, false, error));
    TRY(take_shards(builder, old, error));
    bool needs_shards = false;
    for (size_t i = 0; i < added->field_count; i++) {
        const char *name = added->fields[i].name;
        int replaced = fields_position(old->fields, old->field_count, name);
        TRY(merge_column(builder, added, i, false, error));
        builder->fields[string_set_find(&builder->schema.names, name)].revision =
            replaced < 0 ? 0 : old->field_indexes[replaced].revision + 1;
        needs_shards |= !added->field_indexes[i].values;
    }
    builder->is_scattered |= needs_shards;
    if (needs_shards)
        TRY(take_shards(builder, added, error));
    builder->schema.records = old->summary.records;
    TRY(source_check(old, error));
    return source_check(added, error);
}
