#include "dataset/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/url.h"

/* A field of numbers beside or above the audio field, or -1. */
static int rate_field(const source *self, const char *audio) {
    int found = -1, nearest = RATE_ELSEWHERE;
    for (size_t i = 0; i < self->field_count; i++) {
        const collate_field *info = &self->fields[i];
        int nearness = rate_nearness(info->name, audio);
        if (info->ndim == 0 && info->dtype != COLLATE_TEXT && nearness > nearest) {
            found = (int)i;
            nearest = nearness;
        }
    }
    return found;
}

static int rate_in(const source *self, int field, int64_t record) {
    if (field < 0)
        return 0;
    location value = source_locate(self, (size_t)field, record);
    return rate_from_number(
        element_as_double(element_load(value.memory, value.dtype, 0), value.dtype));
}

collate_status source_find_rate(source *self, size_t field, source_rate_fn otherwise,
                                collate_error *error) {
    collate_field *audio = &self->fields[field];
    int stating = rate_field(self, audio->name);
    if (stating < 0 && !otherwise)
        return COLLATE_OK;
    for (int64_t record = 0, first = 0; record < self->summary.records; record++) {
        int rate = rate_in(self, stating, record);
        if (!rate && otherwise)
            rate = otherwise(self, field, record);
        if (rate && audio->sample_rate && rate != audio->sample_rate)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "field \"%s\": the audio of record \"%s\" is at %d Hz, but that of \"%s\" "
                        "is at %d Hz. Resample the records to one rate",
                        audio->name, source_key(self, record), rate, source_key(self, first),
                        audio->sample_rate);
        if (!audio->sample_rate) {
            audio->sample_rate = rate;
            first = record;
        }
    }
    return COLLATE_OK;
}

static collate_status apply_sample_rate(source *self, const settings *settings,
                                        collate_error *error) {
    if (self->audio < 0 || settings->sample_rate == UNSET)
        return COLLATE_OK;
    if (self->field_indexes[self->audio].rate_varies)
        return REFUSE(error,
                      "option sample_rate: the records of %s have rates of their own, which "
                      "differ. The transform resample brings them to one.",
                      self->path);
    int *rate = &self->fields[self->audio].sample_rate;
    if (*rate && *rate != settings->sample_rate)
        return REFUSE(error,
                      "option sample_rate is %" PRId64
                      ", but the audio of %s is at %d Hz. Resample "
                      "it with `collate-convert --sample-rate`.",
                      settings->sample_rate, self->path, *rate);
    *rate = (int)settings->sample_rate;
    return COLLATE_OK;
}

/* A field that was not stored as audio has no rate yet, though its records may state one. */
static collate_status find_further_rates(source *self, const settings *settings,
                                         collate_error *error) {
    for (size_t i = 0; i < self->field_count; i++) {
        const collate_field *field = &self->fields[i];
        if (field->sample_rate == 0 && !self->field_indexes[i].rate_varies &&
            setting_find(&settings->audio_fields, field->name))
            TRY(source_find_rate(self, i, NULL, error));
    }
    return COLLATE_OK;
}

/* With audio_field, the field that was stored as the main audio stays marked too. */
static collate_status choose_audio(source *self, const settings *settings, collate_error *error) {
    if (settings->audio_field)
        TRY(fields_mark_audio(self->fields, self->field_count, settings->audio_field, &self->audio,
                              error));
    collate_status status = find_further_rates(self, settings, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", self->path);
    TRY(status);
    TRY(fields_put_on_clock(self->fields, self->field_count, settings, &self->audio, error));
    TRY(apply_sample_rate(self, settings, error));
    fields_share_rate(self->fields, self->field_count, self->audio);
    for (size_t i = 0; i < self->field_count; i++) {
        if (!self->field_indexes[i].rate_varies)
            continue;
        if (self->fields[i].rate > 0)
            return REFUSE(error,
                          "option field_rate: the records of %s have rates of their own in field "
                          "\"%s\", which differ",
                          self->path, self->fields[i].name);
        self->fields[i].sample_rate = 0;
    }
    return source_check(self, error);
}

static bool reads(const source_type *type, const char *path, const struct stat *file) {
    if (is_url(path) || type->reads_urls)
        return is_url(path) && type->reads_urls;
    return type->recognises(file);
}

collate_status source_open(const source_type *const *types, const char *path,
                           const settings *settings, source **out, collate_error *error) {
    struct stat file;
    if (!is_url(path) && stat(path, &file) != 0)
        return FAIL_ERRNO(error, "cannot open the dataset %s", path);
    while (*types && !reads(*types, path, &file))
        types++;
    if (!*types)
        return FAIL(error, COLLATE_ERROR_DATA, "%s is of no format that is read in place", path);
    source *self = *out = calloc(1, (*types)->size);
    if (!self)
        return FAIL_MEMORY(error);
    self->path = strdup(path);
    self->real_path = realpath(path, NULL);
    if (!self->real_path) /* as for a file that has no name any more */
        self->real_path = strdup(path);
    if (!self->path || !self->real_path)
        return FAIL_MEMORY(error);
    self->type = *types;
    self->summary.codec = "raw";
    TRY(self->type->open(self, settings, error));
    return choose_audio(self, settings, error);
}

void source_close(source *self) {
    if (!self)
        return;
    if (self->type)
        self->type->close(self);
    for (size_t i = 0; i < self->field_count; i++)
        free((void *)self->fields[i].classes);
    free(self->fields);
    free(self->field_indexes);
    free(self->real_path);
    free(self->path);
    free(self);
}

collate_status source_check(const source *self, collate_error *error) {
    collate_status status = guard_check(self->guard, error);
    if (status != COLLATE_OK)
        error_prefix(error, "the index of %s", self->path);
    return status;
}

static const char *text_at(const source *self, const collate_field *info, const field_index *index,
                           int64_t record) {
    if (!self->guard)
        return index->values + index->offsets[record];
    int64_t bytes = source_step(self, index->offsets, record, 1, info->shape[0] + 1);
    if (bytes < 0)
        return "";
    const char *text = index->values + index->offsets[record];
    if (guard_admits(self->guard, text, bytes) && text[bytes - 1] == '\0')
        return text;
    guard_reject(self->guard, "malformed index: text does not end");
    return "";
}

const char *source_key(const source *self, int64_t record) {
    return text_at(self, &self->key_field, &self->keys, record);
}

/* Damaged numbers are given all the same, so that the length is the one that was planned with. */
static void locate_in_index(const source *self, const collate_field *info, const field_index *index,
                            location *found) {
    if (info->dtype == COLLATE_TEXT) {
        found->memory = text_at(self, info, index, found->record);
        found->length = *found->memory ? found->length : 0;
        return;
    }
    int64_t first = !index->offsets ? found->record
                    : found->length ? index->offsets[found->record]
                                    : 0;
    int64_t row_bytes = field_width(info) * dtype_size(info->dtype);
    found->memory = index->values + first * row_bytes;
    guard_admits(self->guard, found->memory, found->length * row_bytes);
}

location source_locate(const source *self, size_t field, int64_t record) {
    const collate_field *info = &self->fields[field];
    const field_index *index = &self->field_indexes[field];
    location found = {.length = source_length(self, field, record),
                      .dtype = info->dtype,
                      .sample_rate = info->sample_rate,
                      .source = self,
                      .record = record,
                      .field = field};
    if (index->values) {
        locate_in_index(self, info, index, &found);
        return found;
    }
    if (index->checksum_offsets)
        found.checksums = index->checksums + index->checksum_offsets[record];
    self->type->locate(&found);
    return found;
}
