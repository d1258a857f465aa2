#include "writer/growth.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

collate_status growth_open(growth *self, growth_kind kind, const staging *staging,
                           struct spool *spool, collate_error *error) {
    if (kind == GROWTH_NONE || (kind == GROWTH_RECORDS && !staging->has_dataset))
        return COLLATE_OK;
    *self = (growth){kind, .merged.spool = spool};
    return merge_open(staging->folder, spool, &self->old, error);
}

void growth_close(growth *self) {
    builder_free(&self->merged);
    merge_close(self->merged.spool, self->old);
    merge_close(self->merged.spool, self->added);
    *self = (growth){0};
}

int64_t growth_first_position(const growth *self) {
    return self->kind == GROWTH_RECORDS ? self->old->summary.records : 0;
}

collate_status growth_key_at(const growth *self, int64_t position, const char **key,
                             collate_error *error) {
    *key = NULL;
    if (self->kind != GROWTH_FIELDS)
        return COLLATE_OK;
    if (position == self->old->summary.records)
        return REFUSE(error, "there are more values than the %" PRId64 " records of %s", position,
                      self->old->path);
    *key = source_key(self->old, position);
    return COLLATE_OK;
}

/* Not at open, since the converter opens a writer early only to see that it can. */
static collate_status take_old_records(growth *self, int64_t codec, collate_error *error) {
    if (self->merged.fields)
        return COLLATE_OK;
    self->merged.codec = codec;
    return merge_records(&self->merged, self->old, false, 0, error);
}

collate_status growth_check_key(growth *self, int64_t codec, const char *key,
                                collate_error *error) {
    if (self->kind != GROWTH_RECORDS)
        return COLLATE_OK;
    TRY(take_old_records(self, codec, error));
    if (string_set_find(&self->merged.keys, key) >= 0)
        return FAIL(error, COLLATE_ERROR_RECORD, "the dataset has a record with this key already");
    return COLLATE_OK;
}

static collate_status in_append(const growth *self, collate_status status, collate_error *error) {
    if (status != COLLATE_OK)
        error_prefix(error, "cannot append to %s", self->old->path);
    return status;
}

/* Without these marks, a loader would leave the new values unscaled or uncut. */
static collate_status check_replacement(const source *old, const collate_field *added,
                                        collate_error *error) {
    int position = fields_position(old->fields, old->field_count, added->name);
    if (position < 0)
        return COLLATE_OK;
    const collate_field *own = &old->fields[position];
    if (own->is_audio && !added->is_audio)
        return REFUSE(error, "field \"%s\" is audio in %s. Name it in the option audio_fields",
                      own->name, old->path);
    if ((own->sample_rate || old->field_indexes[position].rate_varies) && !added->sample_rate)
        return REFUSE(error,
                      "the new audio of field \"%s\" states no rate, as that in %s does. Give the "
                      "option sample_rate",
                      own->name, old->path);
    if (own->rate > 0 && !added->has_rate && !added->is_audio && added->ndim > 0)
        return REFUSE(error,
                      "field \"%s\" has %g rows a second in %s. Give the new values' field_rate, "
                      "or 0 if they do not run along time",
                      own->name, own->rate, old->path);
    return COLLATE_OK;
}

/* The text of a field of multi_label is not split yet, so it is taken to fit. */
collate_status growth_check_fields(const growth *self, const schema *added,
                                   const settings *settings, collate_error *error) {
    for (size_t i = 0; self->kind == GROWTH_FIELDS && i < added->count; i++)
        TRY(check_replacement(self->old, &added->fields[i], error));
    if (self->kind != GROWTH_RECORDS)
        return COLLATE_OK;
    collate_field *fields = calloc(added->count + 1, sizeof *fields);
    if (!fields)
        return FAIL_MEMORY(error);
    const schema *old = &self->merged.schema;
    for (size_t i = 0; i < added->count; i++) {
        int64_t same = string_set_find(&old->names, added->fields[i].name);
        bool is_open = same >= 0 && setting_find(&settings->multi_label, added->fields[i].name);
        fields[i] = is_open ? old->fields[same] : added->fields[i];
    }
    collate_status status = merge_compare(&self->merged, fields, added->count, added->audio, error);
    free(fields);
    return in_append(self, status, error);
}

static collate_status merge(growth *self, collate_error *error) {
    const source *old = self->old, *added = self->added;
    index_builder *merged = &self->merged;
    merged->identity = old->checksum;
    merged->origin = old->origin;
    if (self->kind == GROWTH_RECORDS) {
        TRY(take_old_records(self, format_codec_number(added->summary.codec), error));
        merged->identity = checksum_join(old->checksum, added->checksum);
        merged->origin = old->origin ? old->origin : old->checksum;
        return in_append(self, merge_records(merged, added, true, 0, error), error);
    }
    if (added->summary.records != old->summary.records)
        return REFUSE(error, "there are %" PRId64 " values for the %" PRId64 " records of %s",
                      added->summary.records, old->summary.records, old->path);
    return merge_fields(merged, old, added, error);
}

collate_status growth_commit(growth *self, staging *staging, collate_error *error) {
    TRY(merge_open(staging_path(staging, "").text, self->merged.spool, &self->added, error));
    TRY(merge(self, error));
    staged_path index = staging_path(staging, FORMAT_INDEX_NAME);
    if (unlink(index.text) != 0) /* it is mapped, so it must not be written over */
        return FAIL_ERRNO(error, "cannot remove %s", index.text);
    TRY(builder_write_index(&self->merged, index.text, error));
    int64_t first = self->old->summary.shards;
    return staging_commit_more(staging, first, self->merged.shard_count - first, error);
}
