#include "dataset/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* With the option, the field that was stored as the audio stays marked too. */
static collate_status choose_audio(source *self, const settings *settings, collate_error *error) {
    self->audio = fields_find_audio(self->fields, self->field_count, NULL);
    if (settings->audio_field)
        TRY(fields_mark_audio(self->fields, self->field_count, settings->audio_field, &self->audio,
                              error));
    TRY(fields_put_on_clock(self->fields, self->field_count, settings, &self->audio, error));
    if (self->audio < 0 || settings->sample_rate == UNSET)
        return COLLATE_OK;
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

collate_status source_open(const source_type *const *types, const char *path,
                           const settings *settings, source **out, collate_error *error) {
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL_ERRNO(error, "cannot open the dataset %s", path);
    while (*types && !(*types)->recognises(&file))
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

location source_locate(const source *self, size_t field, int64_t record) {
    const collate_field *info = &self->fields[field];
    const field_index *index = &self->field_indexes[field];
    location found = {.length = source_length(self, field, record),
                      .dtype = info->dtype,
                      .sample_rate = info->sample_rate,
                      .source = self,
                      .record = record,
                      .field = field,
                      .codec = &raw_codec};
    if (index->values) {
        int64_t first = index->offsets ? index->offsets[record] : record;
        found.memory = index->values + first * field_width(info) * dtype_size(info->dtype);
        return found;
    }
    if (index->checksum_offsets)
        found.checksums = index->checksums + index->checksum_offsets[record];
    self->type->locate(&found);
    return found;
}
