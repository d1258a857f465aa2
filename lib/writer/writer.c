/* collate_writer: decides whether a record goes in, and when a shard is full. */
#include "writer/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataset/selection.h"

static collate_status start(collate_writer *writer, const char *folder, const settings *settings,
                            collate_error *error) {
    bool appends = settings->append && writer->kind == WRITES_DATASET;
    if (appends && settings->overwrite)
        return REFUSE(error, "the options append and overwrite exclude each other");
    growth_kind growth = appends ? GROWTH_RECORDS : GROWTH_NONE;
    if (writer->kind == WRITES_FIELDS)
        growth = GROWTH_FIELDS;
    bool replaces = settings->overwrite || writer->kind == WRITES_PART;
    staging_mode mode = replaces ? STAGING_REPLACES : STAGING_REFUSES;
    if (growth != GROWTH_NONE)
        mode = STAGING_EXTENDS;
    TRY(staging_open(&writer->staging, folder, mode, error));
    TRY(spool_create(staging_path(&writer->staging, "").text, &writer->spool, error));
    TRY(growth_open(&writer->growth, growth, &writer->staging, writer->spool, error));
    growth = writer->growth.kind;
    int64_t inherited = growth == GROWTH_RECORDS
                            ? format_codec_number(writer->growth.old->summary.codec)
                            : CODEC_RAW;
    writer->builder =
        (index_builder){writer->spool, settings->codec == UNSET ? inherited : settings->codec,
                        .is_part = writer->kind == WRITES_PART || growth == GROWTH_RECORDS};
    return COLLATE_OK;
}

collate_status writer_open_as(writer_kind kind, const char *folder, const collate_options *options,
                              collate_writer **out, collate_error *error) {
    collate_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return FAIL_MEMORY(error);
    writer->kind = kind;
    writer->staging.lock_fd = -1;
    collate_status status = start(writer, folder, settings_of(options), error);
    if (status == COLLATE_OK)
        status = options_copy(options, &writer->options, error);
    if (status != COLLATE_OK) {
        collate_writer_close(writer);
        return status;
    }
    writer->settings = settings_of(writer->options);
    preparer_start(&writer->preparer, writer->settings, writer->builder.codec);
    *out = writer;
    return COLLATE_OK;
}

collate_status collate_writer_open(const char *folder, const collate_options *options,
                                   collate_writer **out, collate_error *error) {
    REQUIRE(error, out);
    *out = NULL;
    REQUIRE(error, folder);
    return writer_open_as(WRITES_DATASET, folder, options, out, error);
}

/* On NFS a file that is open keeps its folder, so the spool goes before the staging folder. */
static void let_go(collate_writer *writer) {
    growth_close(&writer->growth);
    builder_free(&writer->builder);
    spool_destroy(writer->spool);
    writer->spool = NULL;
    staging_close(&writer->staging);
}

void collate_writer_close(collate_writer *writer) {
    if (!writer)
        return;
    let_go(writer);
    deriver_free(&writer->deriver);
    preparer_free(&writer->preparer);
    audio_fields_free(&writer->audio);
    buffer_free(&writer->values);
    collate_options_destroy(writer->options);
    free(writer);
}

bool writer_is_full(const collate_writer *writer) {
    return writer->builder.shard_bytes >= writer->settings->shard_bytes;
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
                          incoming_record *incoming, collate_error *error) {
    index_builder *builder = &writer->builder;
    const settings *settings = writer->settings;
    bool is_first = builder->schema.records == 0;
    if (builder->schema.records + growth_first_position(&writer->growth) == INT32_MAX)
        return FAIL(error, COLLATE_ERROR_STATE, "a dataset holds at most %d records", INT32_MAX);
    if (string_set_find(&builder->keys, key) >= 0)
        return FAIL(error, COLLATE_ERROR_RECORD, "an earlier record has the same key");
    TRY(growth_check_key(&writer->growth, builder->codec, key, error));
    /* The writer's own deriver checks the options, gives the messages and settles the rate. */
    if (is_first ||
        (incoming->prepared && incoming->prepared->derived_rate != deriver_rate(&writer->deriver)))
        incoming->prepared = NULL;
    collate_record record = incoming->prepared ? incoming->prepared->stored : *given;
    if (!incoming->prepared)
        TRY(deriver_run(&writer->deriver, settings, given, &record, error));
    TRY(schema_check(&builder->schema, &record, stored_audio_field(settings), &writer->values,
                     error));
    if (is_first)
        TRY(audio_fields_settle(&writer->audio, &builder->schema, settings, error));
    incoming->values = BUFFER_ITEMS(writer->values, const collate_value *);
    TRY(audio_fields_take(&writer->audio, builder, settings, incoming, error));
    audio_fields_warn_of_nan(settings, given, key);
    if (writer_is_full(writer))
        TRY(write_shard(writer, error));
    TRY(builder_add(builder, key, incoming->values,
                    BUFFER_ITEMS(writer->audio.coded, const coded_value *), error));
    return is_first ? growth_check_fields(&writer->growth, &builder->schema, settings, error)
                    : COLLATE_OK;
}

collate_status writer_check_usable(const collate_writer *writer, collate_error *error) {
    if (writer->stage == ENDED)
        return FAIL(error, COLLATE_ERROR_STATE, "the writer has finished or failed; close it");
    return COLLATE_OK;
}

collate_status writer_add_prepared(collate_writer *writer, const collate_record *record,
                                   origin_list origins, const prepared_record *prepared,
                                   collate_error *error) {
    TRY(writer_check_usable(writer, error));
    if (writer->stage == NAMING)
        return FAIL(error, COLLATE_ERROR_STATE, "records must come before the classes");
    int64_t records = writer->builder.schema.records;
    char position[24];
    snprintf(position, sizeof position, "%s%" PRId64,
             writer->kind == WRITES_PART ? POSITION_KEY_MARK : "",
             growth_first_position(&writer->growth) + records);
    const char *key;
    TRY(growth_key_at(&writer->growth, records, &key, error));
    if (!key)
        key = record->key ? record->key : position;
    incoming_record incoming = {.origins = origins, .prepared = prepared};
    collate_status status = add(writer, record, key, &incoming, error);
    if (status != COLLATE_OK && status != COLLATE_ERROR_RECORD)
        writer->stage = ENDED;
    else if (status != COLLATE_OK && (key != position || writer->kind != WRITES_PART))
        error_prefix(error, "record \"%s\"", key);
    return status;
}

collate_status collate_writer_add(collate_writer *writer, const collate_record *record,
                                  collate_error *error) {
    REQUIRE(error, writer);
    REQUIRE(error, record);
    return writer_add_prepared(writer, record, (origin_list){0}, NULL, error);
}

static collate_status check_records(const collate_writer *writer, collate_error *error) {
    TRY(writer_check_usable(writer, error));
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
    if (writer->kind != WRITES_PART)
        TRY(split_label_lists(writer, error));
    bool has_last_shard = writer->stage == NAMING;
    writer->stage = ENDED;
    if (!has_last_shard)
        TRY(write_shard(writer, error));
    index_builder *builder = &writer->builder;
    int64_t shards = builder->shard_count, codec = builder->codec;
    TRY(builder_write_index(builder, staging_path(&writer->staging, FORMAT_INDEX_NAME).text,
                            error));
    builder_free(builder);
    TRY(writer->growth.kind == GROWTH_NONE
            ? staging_commit(&writer->staging, shards, error)
            : growth_commit(&writer->growth, &writer->staging, error));
    let_go(writer);
    if (writer->kind != WRITES_PART)
        coding_tally_log(&writer->audio.tally, codec);
    return COLLATE_OK;
}
