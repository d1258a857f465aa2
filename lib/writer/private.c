#include "writer/private.h"

#include <stdio.h>
#include <unistd.h>

#include "dataset/dataset.h"
#include "writer/writer.h"

static collate_status open_part(const char *folder, const collate_options *options,
                                collate_writer **writer, collate_error *error) {
    return writer_open_as(WRITES_PART, folder, options, writer, error);
}

static collate_status open_fields(const char *folder, const collate_options *options,
                                  collate_writer **writer, collate_error *error) {
    staged_path index;
    snprintf(index.text, sizeof index.text, "%s/" FORMAT_INDEX_NAME, folder);
    if (access(index.text, F_OK) != 0)
        return FAIL_ERRNO(error, "%s is not a dataset: " FORMAT_INDEX_NAME, folder);
    return writer_open_as(WRITES_FIELDS, folder, options, writer, error);
}

static int64_t codec_of(const collate_writer *writer) {
    return writer->preparer.codec;
}

static int64_t first_position(const collate_writer *writer) {
    return growth_first_position(&writer->growth);
}

static bool prepares(const collate_writer *writer) {
    return preparer_has_work(&writer->preparer);
}

static bool has_key(const collate_writer *writer, const char *key) {
    return string_set_find(&writer->builder.keys, key) >= 0;
}

static const coding_tally *tally_of(const collate_writer *writer) {
    return &writer->audio.tally;
}

static prepared_record *prepare(collate_writer *writer, const collate_record *record,
                                origin_list origins) {
    return preparer_run(&writer->preparer, record, origins);
}

static collate_status add_part(collate_writer *writer, const char *folder,
                               const coding_tally *tally, collate_error *error) {
    TRY(writer_check_usable(writer, error));
    writer->stage = ENDED;
    int64_t first = writer->builder.shard_count;
    source *part = NULL;
    collate_status status = merge_open(folder, writer->spool, &part, error);
    if (status == COLLATE_OK)
        status = merge_records(&writer->builder, part, true, growth_first_position(&writer->growth),
                               error);
    merge_close(writer->spool, part);
    TRY(status);
    TRY(staging_take_shards(&writer->staging, folder, first, writer->builder.shard_count - first,
                            error));
    coding_tally_add(&writer->audio.tally, tally);
    writer->stage = NAMING; /* there is no shard left to write */
    return COLLATE_OK;
}

static bool has_further_audio(const collate_dataset *dataset) {
    for (int64_t i = 0; i < dataset->source_count; i++)
        if (dataset->sources[i]->has_further_audio)
            return true;
    return false;
}

const private_writer collate_private_writer = {.open_part = open_part,
                                               .open_fields = open_fields,
                                               .codec = codec_of,
                                               .first_position = first_position,
                                               .prepares = prepares,
                                               .has_key = has_key,
                                               .is_full = writer_is_full,
                                               .tally = tally_of,
                                               .prepare = prepare,
                                               .add = writer_add_prepared,
                                               .measure = prepared_bytes,
                                               .release = prepared_free,
                                               .add_part = add_part,
                                               .read_stored_file = stored_file_read,
                                               .has_further_audio = has_further_audio};
