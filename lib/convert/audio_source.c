#include "convert/audio_source.h"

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

void item_name_after_file(conversion *run, item *self, const char *relative,
                          const audio_source *source) {
    if (self->key)
        return;
    const char *name = name_of_file(relative), *dot = strrchr(name, '.');
    self->key =
        arena_text(&run->arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
    self->longer_keys[0] = relative;
    self->longer_keys[1] = source->path.list && *relative != '/'
                               ? path_beside(&run->arena, source->path.list, relative)
                               : source->path.text;
    if (source->start == 0 && source->extent == UNTIL_END)
        return;
    /* Segments of one file differ by their times, in milliseconds. */
    double start = source->start * 1000, end = start + source->until * 1000;
    for (int i = 0; i < 2; i++)
        self->longer_keys[i] = arena_format(&run->arena, "%s-%07.0f-%07.0f",
                                            i == 0 ? self->key : self->longer_keys[1], start, end);
}
