/* collate_writer: decides whether a record goes in, and when a shard is full. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/log.h"
#include "base/settings.h"
#include "dataset/selection.h"
#include "formats/native/format.h"
#include "writer/derive.h"
#include "writer/index_builder.h"
#include "writer/staging.h"

/* What the writer keeps for each field, and uses for those of audio. */
typedef struct {
    collate_value value; /* the current record's, as it is stored */
    buffer narrowed;     /* its samples as int16 */
    int rate;            /* the current record's, or 0 */
    int64_t rate_record; /* the first record that had a sample rate */
} audio_state;

struct collate_writer {
    collate_options *options;
    const settings *settings;
    staging staging;
    deriver deriver;
    index_builder builder;
    buffer values; /* the current record's, in the order of the fields */
    buffer audio;  /* audio_state, by the field's position */
    enum { ADDING, NAMING, ENDED } stage;
};

collate_status collate_writer_open(const char *folder, const collate_options *options,
                                   collate_writer **out, collate_error *error) {
    REQUIRE(error, out);
    *out = NULL;
    REQUIRE(error, folder);
    collate_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return FAIL_MEMORY(error);
    collate_status status =
        staging_open(&writer->staging, folder, settings_of(options)->overwrite, error);
    if (status == COLLATE_OK)
        status = options_copy(options, &writer->options, error);
    if (status != COLLATE_OK) {
        collate_writer_close(writer);
        return status;
    }
    writer->settings = settings_of(writer->options);
    *out = writer;
    return COLLATE_OK;
}

void collate_writer_close(collate_writer *writer) {
    if (!writer)
        return;
    staging_close(&writer->staging);
    deriver_free(&writer->deriver);
    builder_free(&writer->builder);
    buffer_free(&writer->values);
    for (int64_t i = 0; i < BUFFER_COUNT(writer->audio, audio_state); i++)
        buffer_free(&BUFFER_ITEMS(writer->audio, audio_state)[i].narrowed);
    buffer_free(&writer->audio);
    collate_options_destroy(writer->options);
    free(writer);
}

/* The items of a per-field option that name stored fields. They borrow their names. */
static collate_status list_stored(const settings *settings, setting_list *list, buffer *items,
                                  collate_error *error) {
    for (size_t i = 0; i < list->count; i++)
        if (selection_wants(settings, list->items[i].field))
            TRY(buffer_append(items, &list->items[i], sizeof *list->items, error));
    list->items = BUFFER_ITEMS(*items, setting_item);
    list->count = (size_t)BUFFER_COUNT(*items, setting_item);
    return COLLATE_OK;
}

/* For the first record, which settles the fields. */
static collate_status put_on_clock(collate_writer *writer, collate_error *error) {
    schema *schema = &writer->builder.schema;
    while (BUFFER_COUNT(writer->audio, audio_state) < (int64_t)schema->count)
        TRY(buffer_append(&writer->audio, &(audio_state){0}, sizeof(audio_state), error));
    settings stored = *writer->settings;
    buffer audio_fields = {0}, rates = {0};
    collate_status status = list_stored(&stored, &stored.audio_fields, &audio_fields, error);
    if (status == COLLATE_OK)
        status = list_stored(&stored, &stored.field_rate, &rates, error);
    if (status == COLLATE_OK)
        status = fields_put_on_clock(schema->fields, schema->count, &stored, &schema->audio, error);
    buffer_free(&audio_fields);
    buffer_free(&rates);
    return status;
}

static audio_state *audio_at(const collate_writer *writer, size_t field) {
    return &BUFFER_ITEMS(writer->audio, audio_state)[field];
}

/* `*rate` is what the record has so far, or 0, and `stated` is what an option says, or 0. */
static collate_status apply_stated_rate(const char *option, int stated, int *rate,
                                        collate_error *error) {
    if (stated && *rate && *rate != stated)
        return FAIL(error, COLLATE_ERROR_RECORD, "its audio is at %d Hz, but the option %s is %d",
                    *rate, option, stated);
    if (stated)
        *rate = stated;
    return COLLATE_OK;
}

/* Finds the current record's rate in one audio field. The main field's comes first. */
static collate_status find_rate(collate_writer *writer, size_t position,
                                const collate_value *const *values, collate_error *error) {
    const schema *schema = &writer->builder.schema;
    const collate_field *field = &schema->fields[position];
    audio_state *state = audio_at(writer, position);
    bool is_main = (int)position == schema->audio;
    state->rate =
        is_main ? schema_rate_of(schema, values) : schema_further_rate_of(schema, position, values);
    TRY(apply_stated_rate("field_rate", (int)field->rate, &state->rate, error));
    if (is_main && writer->settings->sample_rate != UNSET)
        TRY(apply_stated_rate("sample_rate", (int)writer->settings->sample_rate, &state->rate,
                              error));
    if (state->rate == 0)
        state->rate = is_main ? field->sample_rate : audio_at(writer, (size_t)schema->audio)->rate;
    if (field->sample_rate && state->rate && state->rate != field->sample_rate)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but that of record \"%s\" is at %d Hz. Resample to one "
                    "rate (--sample-rate)",
                    state->rate, string_set_at(&writer->builder.keys, state->rate_record),
                    field->sample_rate);
    return COLLATE_OK;
}

static collate_status narrow_audio(audio_state *state, collate_error *error) {
    collate_value *audio = &state->value;
    int64_t count = value_elements(audio);
    if (audio->dtype == COLLATE_INT16)
        return COLLATE_OK;
    TRY(buffer_reserve(&state->narrowed, 2 * count, error));
    int16_t *samples = BUFFER_ITEMS(state->narrowed, int16_t);
    if (count == 0 || convert_losslessly_to_int16(samples, audio->data, audio->dtype, count)) {
        audio->dtype = COLLATE_INT16;
        audio->data = samples;
    }
    return COLLATE_OK;
}

/* Every rate is checked before any is kept, since a refused record must leave no trace. */
static collate_status take_audio(collate_writer *writer, const collate_value **values,
                                 collate_error *error) {
    schema *schema = &writer->builder.schema;
    TRY(find_rate(writer, (size_t)schema->audio, values, error));
    for (size_t i = 0; i < schema->count; i++) {
        if (!schema->fields[i].is_audio || (int)i == schema->audio)
            continue;
        collate_status status = find_rate(writer, i, values, error);
        if (status != COLLATE_OK)
            error_prefix(error, "field \"%s\"", schema->fields[i].name);
        TRY(status);
    }
    for (size_t i = 0; i < schema->count; i++) {
        if (!schema->fields[i].is_audio)
            continue;
        audio_state *state = audio_at(writer, i);
        if (schema->fields[i].sample_rate == 0) {
            schema->fields[i].sample_rate = state->rate;
            state->rate_record = schema->records;
        }
        state->value = *values[i];
        TRY(narrow_audio(state, error));
        values[i] = &state->value;
    }
    return COLLATE_OK;
}

/* One such sample spreads to all of its frames, to every statistic and to the loss. */
static void warn_of_nan(const collate_writer *writer, const collate_record *given,
                        const char *key) {
    const collate_value *main_audio = record_find_audio(given, writer->settings->audio_field);
    for (size_t i = 0; i < given->value_count; i++) {
        const collate_value *audio = &given->values[i];
        if (audio != main_audio && !setting_find(&writer->settings->audio_fields, audio->name))
            continue;
        int64_t at = find_non_finite(audio->data, audio->dtype, value_elements(audio));
        if (at >= 0)
            log_message(COLLATE_LOG_WARNING,
                        "record \"%s\", field \"%s\": sample %" PRId64 " is NaN or infinite", key,
                        audio->name, at / size_product(audio->shape + 1, audio->ndim - 1));
    }
}

static collate_status write_shard(collate_writer *writer, collate_error *error) {
    shard_name name = format_shard_name(writer->builder.shard_count);
    return builder_write_shard(&writer->builder, staging_path(&writer->staging, name.text).text,
                               error);
}

/* The option names the source of features too, which need not be stored. */
static const char *stored_audio_field(const settings *settings) {
    const char *name = settings->audio_field;
    return name && selection_wants(settings, name) ? name : NULL;
}

static collate_status add(collate_writer *writer, const collate_record *given, const char *key,
                          collate_error *error) {
    index_builder *builder = &writer->builder;
    if (builder->schema.records == INT32_MAX)
        return FAIL(error, COLLATE_ERROR_STATE, "a dataset holds at most %d records", INT32_MAX);
    if (string_set_find(&builder->keys, key) >= 0)
        return FAIL(error, COLLATE_ERROR_RECORD, "an earlier record has the same key");
    collate_record record;
    TRY(deriver_run(&writer->deriver, writer->settings, given, &record, error));
    TRY(schema_check(&builder->schema, &record, stored_audio_field(writer->settings),
                     &writer->values, error));
    if (builder->schema.records == 0)
        TRY(put_on_clock(writer, error));
    const collate_value **values = BUFFER_ITEMS(writer->values, const collate_value *);
    if (builder->schema.audio >= 0)
        TRY(take_audio(writer, values, error));
    warn_of_nan(writer, given, key);
    if (builder->shard_bytes >= writer->settings->shard_bytes)
        TRY(write_shard(writer, error));
    return builder_add(builder, key, values, error);
}

static collate_status check_usable(const collate_writer *writer, collate_error *error) {
    if (writer->stage == ENDED)
        return FAIL(error, COLLATE_ERROR_STATE, "the writer has finished or failed; close it");
    return COLLATE_OK;
}

collate_status collate_writer_add(collate_writer *writer, const collate_record *record,
                                  collate_error *error) {
    REQUIRE(error, writer);
    REQUIRE(error, record);
    TRY(check_usable(writer, error));
    if (writer->stage == NAMING)
        return FAIL(error, COLLATE_ERROR_STATE, "records must come before the classes");
    char position[24];
    snprintf(position, sizeof position, "%" PRId64, writer->builder.schema.records);
    const char *key = record->key ? record->key : position;
    collate_status status = add(writer, record, key, error);
    if (status == COLLATE_ERROR_RECORD)
        error_prefix(error, "record \"%s\"", key);
    else if (status != COLLATE_OK)
        writer->stage = ENDED;
    return status;
}

static collate_status check_records(const collate_writer *writer, collate_error *error) {
    TRY(check_usable(writer, error));
    if (writer->builder.schema.records == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "the dataset would be empty: there are no records");
    return COLLATE_OK;
}

collate_status collate_writer_set_classes(collate_writer *writer, const char *field,
                                          const char *const *names, size_t count,
                                          collate_error *error) {
    REQUIRE(error, writer);
    REQUIRE(error, field);
    TRY(check_records(writer, error));
    if (!selection_wants(writer->settings, field))
        return COLLATE_OK; /* the option fields has left it out */
    const schema *schema = &writer->builder.schema;
    int position;
    TRY(fields_find(schema->fields, schema->count, "classes", field, &position, error));
    bool has_lists = setting_find(&writer->settings->multi_label, field);
    if (writer->stage != NAMING) { /* the shard must not get a field that was text in the others */
        writer->stage = ENDED;
        TRY(write_shard(writer, error));
    }
    writer->stage = NAMING;
    return builder_set_classes(&writer->builder, position, names, count, has_lists, error);
}

/* Those that the caller has given no classes. */
static collate_status split_label_lists(collate_writer *writer, collate_error *error) {
    const schema *schema = &writer->builder.schema;
    const setting_list *named = &writer->settings->multi_label;
    for (size_t i = 0; i < named->count; i++) {
        int position = fields_position(schema->fields, schema->count, named->items[i].field);
        if (position < 0 || schema->fields[position].dtype == COLLATE_TEXT)
            TRY(collate_writer_set_classes(writer, named->items[i].field, NULL, 0, error));
    }
    return COLLATE_OK;
}

collate_status collate_writer_finish(collate_writer *writer, collate_error *error) {
    REQUIRE(error, writer);
    TRY(check_records(writer, error));
    TRY(split_label_lists(writer, error));
    bool has_last_shard = writer->stage == NAMING;
    writer->stage = ENDED;
    if (!has_last_shard)
        TRY(write_shard(writer, error));
    TRY(builder_write_index(&writer->builder,
                            staging_path(&writer->staging, FORMAT_INDEX_NAME).text, error));
    TRY(staging_commit(&writer->staging, writer->builder.shard_count, error));
    staging_close(&writer->staging);
    return COLLATE_OK;
}
