/* The file of an audio_source, open for decoding by a library or by ffmpeg. */
#pragma once

#include "convert/audio_source.h"
#include "convert/ffmpeg.h"

typedef struct {
    audio_info info;
    byte_source input;
    const char *bytes; /* NULL for a file of its own */
    int fd;
    decoder *decoder; /* NULL where ffmpeg decodes */
    ffmpeg program;
    int64_t position, decoded_bytes;
} audio_stream;

/* A NULL `path` stands for `bytes`. The file must not move, and is to be closed after a
 * failure too. None of these calls jumps to a memory_guard. */
collate_status audio_stream_open(audio_stream *file, const char *path, span bytes,
                                 collate_error *error);
/* Only forwards. */
collate_status audio_stream_seek(audio_stream *file, const seek_mark *mark, int64_t frame,
                                 collate_error *error);
/* As decoder_read. */
collate_status audio_stream_read(audio_stream *file, void *into, int64_t frames, int64_t *got,
                                 collate_error *error);
/* Gives the length of a file that has just been opened, and decodes as little as it can. */
collate_status audio_stream_measure(audio_stream *file, int64_t *frames, collate_error *error);
void audio_stream_close(audio_stream *file);

int64_t audio_frame_bytes(const audio_info *info);
