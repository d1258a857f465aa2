#include "convert/audio_source.h"

#include <stdio.h>
#include <string.h>

#include "convert/audio.h"
#include "convert/names.h"

field field_of_audio(conversion *run, audio_source source) {
    return (field){.dtype = COLLATE_FLOAT32,
                   .ndim = 1,
                   .is_audio = true,
                   .load = audio_load,
                   .data = arena_copy(&run->arena, &source, sizeof source)};
}

void item_add_audio(conversion *run, item *into, audio_source source) {
    const char *name = run->request.audio_field ? run->request.audio_field : "audio";
    item_add_field(run, into, name, field_of_audio(run, source));
}

audio_source *audio_source_of(const field *value) {
    return value && value->load == audio_load ? (audio_source *)value->data : NULL;
}

const char *audio_path_of(const conversion *run, arena *memory, const field *value) {
    const audio_source *source = audio_source_of(value);
    const char *path;
    bool is_found = source && !source->bytes.data &&
                    path_find(run, memory, source->path, &path, NULL) == COLLATE_OK;
    return is_found ? path : NULL;
}

void audio_source_take_channel(conversion *run, audio_source *source, int channel) {
    source->channels = arena_copy(&run->arena, &channel, sizeof channel);
    source->channel_count = 1;
}

void item_name_after_file(conversion *run, item *self, const char *relative,
                          const audio_source *source) {
    if (self->key)
        return;
    const char *name = name_of_file(relative);
    self->key = arena_text(&run->arena, name, name_stem_length(name));
    self->longer_keys[0] = relative;
    self->longer_keys[1] = source->path.list && *relative != '/'
                               ? path_beside(&run->arena, source->path.list, relative)
                               : source->path.text;
}

void item_name_after_segment(conversion *run, item *self, const audio_source *source) {
    bool is_cut = source->start != 0 || source->extent != UNTIL_END;
    if (!self->longer_keys[1] || (!is_cut && !source->channels))
        return;
    double scale = source->in_samples ? 1 : 1000, start = source->start * scale;
    double end = source->until * scale + (source->extent == UNTIL_TIME ? 0 : start);
    char times[64] = "", channel[32] = "";
    if (is_cut)
        snprintf(times, sizeof times, "-%07.0f-%07.0f", start, end);
    if (source->channels)
        snprintf(channel, sizeof channel, "-ch%d", source->channels[0]);
    self->longer_keys[0] = arena_format(&run->arena, "%s%s%s", self->key, times, channel);
    self->longer_keys[1] =
        arena_format(&run->arena, "%s%s%s", self->longer_keys[1], times, channel);
}
