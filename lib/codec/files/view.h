/* A buffered look at a byte_source, for parsers and for the callbacks of libraries. */
#pragma once

#include "codec/decoder.h"

enum { VIEW_BYTES = 16384 };

/* A read that fails looks like the end of the file, and decoder.c reports `failure` afterwards. */
typedef struct {
    const byte_source *source;
    int64_t start, end; /* of the audio, which tags or a wrapper may surround */
    collate_error failure;
    int64_t window_start, window_end;
    uint8_t window[VIEW_BYTES];
} file_view;

/* Up to VIEW_BYTES, valid until the next call. NULL unless they are all there. */
const uint8_t *view_at(file_view *view, int64_t offset, int64_t bytes);
bool view_has(file_view *view, int64_t offset, const char *text);
/* An unsigned number of up to 8 bytes, at most SIZE_HUGE; 0 if it is not there. */
int64_t view_number(file_view *view, int64_t offset, int bytes, bool is_big_endian);
/* Gives the number of bytes that there were. */
int64_t view_copy(file_view *view, int64_t offset, int64_t bytes, void *into);
/* The first place from `offset` on that is in no ID3 or APE tag. It may lie past the end. */
int64_t view_skip_tags(file_view *view, int64_t offset);
