/* Loading the samples of an audio_source. */
#pragma once

#include "codec/decoder.h"
#include "convert/audio_source.h"

/* Where the samples of a loaded value came from. */
typedef struct audio_origin {
    struct audio_origin *next;
    const collate_value *value;
    /* The file, or the tar file or ark that holds it at `offset`. NULL if there are only `bytes`.
     */
    const char *path;
    int64_t offset, size;
    const char *bytes; /* the same `size` bytes, if they are in memory; else NULL */
    audio_info info;
    int64_t first, frames; /* at the file's rate */
    seek_mark mark;        /* from which `first` can be reached; all zeros for the file's start */
    bool is_whole;         /* those are all the frames of the file */
    /* The channels that were taken, from 0; NULL for all. They may then have been averaged. */
    const int *channels;
    int channel_count;
    bool is_averaged, is_resampled;
    bool by_ffmpeg; /* so that decoder.h cannot read the file */
} audio_origin;

bool audio_has_signature(span bytes);
/* A field_load_fn for an audio_source. It gives [N, channels]. */
collate_status audio_load(const void *source, job *job, collate_value *value, collate_error *error);
/* Makes a dataset's file the origin of a value that was decoded from it, if that is all of it. */
collate_status audio_trace(const stored_file *file, span bytes, job *job,
                           const collate_value *value, collate_error *error);
/* NULL unless audio_load or audio_trace had this very value. It lasts as long as the job. */
audio_origin *audio_origin_of(const job *job, const collate_value *value);
/* The rate, channels and length of the source's whole file, which only ffmpeg's formats are decoded
 * for. Only for the main thread. */
collate_status audio_measure(conversion *conversion, const audio_source *source, int *rate,
                             int *channels, int64_t *frames, collate_error *error);
