/* What a kind of audio file gives decoder.c, which lists them. */
#pragma once

#include "codec/files/view.h"

#define FARTHEST_FRAME (INT64_C(1) << 56) /* past any file's end, and safe to add to */

typedef struct {
    size_t state_bytes; /* which start as zeros */
    /* COLLATE_END for a file of another kind. `view` and `info` outlast the state. */
    collate_status (*open)(void *state, file_view *view, audio_info *info, collate_error *error);
    /* Moves `*position` to `frame`, or to an earlier one to read on from. False if the file must
     * be opened anew and read from its start. */
    bool (*seek)(void *state, int64_t frame, int64_t *position);
    /* Gives from 1 to `frames` frames, or leaves `*got` at 0 at the end. */
    collate_status (*read)(void *state, void *into, int64_t frames, int64_t *got,
                           collate_error *error);
    /* Also after `open` has failed. */
    void (*close)(void *state);
    /* Both are NULL for a type without marks, and get a state that has only been opened. */
    collate_status (*find_marks)(void *state, buffer *marks, collate_error *error);
    collate_status (*resume)(void *state, const seek_mark *mark, collate_error *error);
} file_type;

extern const file_type flac_file, ogg_file, sndfile_file, mpeg_file;

#define FAIL_CUT_OFF(error, ...)                                                                   \
    FAIL(error, COLLATE_ERROR_DATA, "the file is cut off: " __VA_ARGS__)
#define FAIL_DAMAGED(error, ...)                                                                   \
    FAIL(error, COLLATE_ERROR_DATA, "the audio is damaged: " __VA_ARGS__)
#define FAIL_WRONG_MARK(error)                                                                     \
    FAIL(error, COLLATE_ERROR_DATA, "the place to decode from does not fit the file")

/* Fails if a later part of the file has another rate or number of channels than `info`. */
collate_status check_same_format(const audio_info *info, int rate, int channels,
                                 collate_error *error);
