/* Decoding by the ffmpeg program, for the formats that no library of ours reads. */
#pragma once

#include <sys/types.h>

#include "codec/decoder.h"
#include "convert/files.h"

enum { FFMPEG_HEADER_BYTES = 1024 };

typedef struct ffmpeg_format ffmpeg_format;

/* The format of a file that starts with `header`, or NULL. */
const ffmpeg_format *ffmpeg_format_of(span header);
/* Whether decoder.h reads most files of it, so that ffmpeg is only for the rarer codecs. */
bool ffmpeg_is_second_choice(const ffmpeg_format *format);

typedef struct {
    const ffmpeg_format *format; /* NULL if there is nothing to close */
    pid_t process;               /* 0 once it has ended */
    int samples, messages;
    int64_t frame_bytes, frames, stated_frames;
} ffmpeg;

/* `fd` is a file that can seek, and `header` has a format. Close it after a failure too. */
collate_status ffmpeg_open(ffmpeg *ffmpeg, span header, int fd, audio_info *info,
                           collate_error *error);
/* As decoder_read. */
collate_status ffmpeg_read(ffmpeg *ffmpeg, void *into, int64_t frames, int64_t *got,
                           collate_error *error);
void ffmpeg_close(ffmpeg *ffmpeg);
