/* The stretch of an audio file that an item's field stands for. audio.h loads it. */
#pragma once

#include "convert/files.h"
#include "convert/item.h"

#define ALLOWED_OVERSHOOT 0.5 /* seconds that a segment may run past its file, as in Kaldi */

typedef enum {
    UNTIL_END,
    UNTIL_TIME,
    UNTIL_DURATION,
    UNTIL_ROUGH_DURATION /* which, if it is about the file's own, only describes the file */
} audio_extent;

typedef struct {
    listed_path path;
    span bytes; /* used in place of the path, if there are any */
    /* The tar file or ark in which `bytes` lie as they are, from `container_offset` on; or NULL. */
    const char *container;
    int64_t container_offset;
    double start, until; /* in seconds, unless `in_samples` */
    audio_extent extent;
    bool in_samples;
    /* What a command that is not run would make of the file, or 0. A file that differs is bad. */
    int expected_rate, expected_channels;
    const int *channels; /* those to take, from 0; NULL for all */
    int channel_count;
    const char *column;      /* of the manifest that lists it, or NULL */
    struct segment *segment; /* set by segments.h, if other records are cut from the same file */
} audio_source;

field field_of_audio(conversion *conversion, audio_source source);
/* Under the name that audio_field gives, or as "audio". */
void item_add_audio(conversion *conversion, item *item, audio_source source);
/* The source of a field that field_of_audio made, which may still be changed; else NULL. */
audio_source *audio_source_of(const field *field);
/* The file of its own that such a field is read from. NULL for any other field, or if it is
 * missing. */
const char *audio_path_of(const conversion *conversion, arena *arena, const field *field);
void audio_source_take_channel(conversion *conversion, audio_source *source, int channel);
/* Names the item after the audio file, unless it has a key. `relative` is its path in the input. */
void item_name_after_file(conversion *conversion, item *item, const char *relative,
                          const audio_source *source);
/* Then, so that the parts of one file differ: by times in milliseconds or samples, and channel. */
void item_name_after_segment(conversion *conversion, item *item, const audio_source *source);
