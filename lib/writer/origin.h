/* The audio file that a value's samples were decoded from, with nothing done to them but taking or
 * averaging channels. The codecs keep and link store that in their place. */
#pragma once

#include "codec/codec.h"

typedef struct {
    const char *field;
    audio_info info;
    int64_t start;  /* the first sample */
    seek_mark mark; /* from which it can be reached; all zeros for none */
    bool is_whole;
    int channel; /* as in value_form */
    /* The file's bytes: in memory, or on the disk from `offset` on, or both. */
    const char *bytes;
    const char *path;
    int64_t offset, size;
} clip_origin;

typedef struct {
    const clip_origin *items;
    size_t count;
} origin_list;
