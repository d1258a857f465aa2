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

struct collate_writer {
    collate_options *options;
    const settings *settings;
    staging staging;
    deriver deriver;
    index_builder builder;
    buffer values;       /* the current record's, in the order of the fields */
    buffer narrowed;     /* its audio as int16 */
    int64_t rate_record; /* the first record that stated a sample rate */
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
    buffer_free(&writer->narrowed);
    collate_options_destroy(writer->options);
    free(writer);
}

static collate_status take_rate(collate_writer *writer, const collate_value *const *values,
                                collate_error *error) {
    schema *schema = &writer->builder.schema;
    int *known = &schema->fields[schema->audio].sample_rate;
    int rate = schema_rate_of(schema, values);
    int64_t option = writer->settings->sample_rate;
    if (option != UNSET && rate && rate != option)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but the option sample_rate is %" PRId64, rate, option);
    if (*known && rate && rate != *known)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but that of record \"%s\" is at %d Hz. Resample to one "
                    "rate (--sample-rate)",
                    rate, string_set_at(&writer->builder.keys, writer->rate_record), *known);
    if (!*known) {
        *known = option != UNSET ? (int)option : rate;
        writer->rate_record = schema->records;
    }
    return COLLATE_OK;
}

static collate_status narrow_audio(collate_writer *writer, collate_value *audio,
                                   collate_error *error) {
    int64_t count = value_elements(audio);
    if (audio->dtype == COLLATE_INT16)
        return COLLATE_OK;
    TRY(buffer_reserve(&writer->narrowed, 2 * count, error));
    int16_t *samples = BUFFER_ITEMS(writer->narrowed, int16_t);
    if (count == 0 || convert_losslessly_to_int16(samples, audio->data, audio->dtype, count)) {
        audio->dtype = COLLATE_INT16;
        audio->data = samples;
    }
    return COLLATE_OK;
}

/* One such sample spreads to all of its frames, to every statistic and to the loss. */
static void warn_of_nan(const collate_writer *writer, const collate_record *given,
                        const char *key) {
    const collate_value *audio = record_find_audio(given, writer->settings->audio_field);
    int64_t at = audio ? find_non_finite(audio->data, audio->dtype, value_elements(audio)) : -1;
    if (at >= 0)
        log_message(COLLATE_LOG_WARNING,
                    "record \"%s\", field \"%s\": sample %" PRId64 " is NaN or infinite", key,
                    audio->name, at / size_product(audio->shape + 1, audio->ndim - 1));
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

    const collate_value **values = BUFFER_ITEMS(writer->values, const collate_value *);
    collate_value audio;
    if (builder->schema.audio >= 0) {
        TRY(take_rate(writer, values, error));
        audio = *values[builder->schema.audio];
        TRY(narrow_audio(writer, &audio, error));
        values[builder->schema.audio] = &audio;
    }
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
    writer->stage = NAMING;
    return builder_set_classes(&writer->builder, position, names, count, error);
}

collate_status collate_writer_finish(collate_writer *writer, collate_error *error) {
    REQUIRE(error, writer);
    TRY(check_records(writer, error));
    writer->stage = ENDED;
    TRY(write_shard(writer, error));
    TRY(builder_write_index(&writer->builder,
                            staging_path(&writer->staging, FORMAT_INDEX_NAME).text, error));
    TRY(staging_commit(&writer->staging, writer->builder.shard_count, error));
    staging_close(&writer->staging);
    return COLLATE_OK;
}
