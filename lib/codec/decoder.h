/* Audio files of any format that a library decodes. Both the converter and the loader's codec
 * plug-in link this. Messages leave the file's name to the caller. */
#pragma once

#include "base/buffer.h"

/* A file's bytes. `read_at` gets only ranges within `size`, and its failure is passed on. */
typedef struct {
    collate_status (*read_at)(void *context, int64_t offset, int64_t bytes, char *into,
                              collate_error *error);
    void *context;
    int64_t size;
} byte_source;

typedef enum { AUDIO_OTHER, AUDIO_FLAC, AUDIO_MP3, AUDIO_OPUS, AUDIO_VORBIS } audio_format;

typedef struct {
    audio_format format;
    collate_dtype dtype; /* int16 if that holds the samples exactly, else float32 */
    int rate, channels;
    /* Of samples that decode to integers, else 0. They are scaled up to fill `dtype`. */
    int bits;
    int64_t stated_frames; /* a hint that may be wrong, or -1 */
    /* Where the samples lie in the file exactly as they are decoded, or -1. */
    int64_t plain_offset;
    /* Otherwise a seek with no mark reads the file up to that place. */
    bool seeks_at_once;
} audio_info;

#define SEVERAL_TRACKS_TEXT                                                                        \
    "it has several audio tracks. Take one out with `ffmpeg -i FILE -map 0:a:0 OUT.flac`"

typedef struct decoder decoder;

/* COLLATE_END if no library knows the format. The source must outlast the decoder. */
collate_status decoder_open(const byte_source *source, decoder **decoder, audio_info *info,
                            collate_error *error);
/* Gives the samples that reading from the start would: exactly, but for Opus, whose state only
 * converges. Past the end, the next read gives none. */
collate_status decoder_seek(decoder *decoder, int64_t frame, collate_error *error);
/* Interleaved. `*got` is less than `frames` only at the end. A damaged or cut-off file fails, at
 * the latest when a read gets there. `*got` then counts the frames before the fault, and only a
 * seek makes the decoder usable again. */
collate_status decoder_read(decoder *decoder, void *into, int64_t frames, int64_t *got,
                            collate_error *error);
void decoder_close(decoder *decoder);

/* A place in an MP3 or Ogg file from which decoding can start, with nothing before it read but the
 * headers. All zeros is the start of any file. */
typedef struct {
    int64_t frame;  /* the first that it serves */
    int64_t offset; /* in the file */
    int64_t state[4];
} seek_mark;

/* Appends marks, a second or two apart, by one pass that decodes nothing. They end where the file
 * is damaged. False in `*has_marks` for a format that has none. The decoder is then at its start.
 */
collate_status decoder_find_marks(decoder *decoder, buffer *marks, bool *has_marks,
                                  collate_error *error);
/* As decoder_seek, from a mark of the same file whose frame is not after `frame`. A wrong mark
 * gives an error or other samples. */
collate_status decoder_resume(decoder *decoder, const seek_mark *mark, int64_t frame,
                              collate_error *error);
