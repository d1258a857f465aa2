/* What a codec gives ogg_file.c, which takes care of pages, links, trimming and seeking. */
#pragma once

#include <ogg/ogg.h>

#include "codec/decoder.h"

/* One link of a chain, as its headers describe it. */
typedef struct {
    int rate, channels;
    int granule_step; /* granule positions for each frame */
    int64_t delay;    /* frames to drop at the start; -1 if the first granule position says */
    int64_t lead_in;  /* frames to decode before those that are wanted */
} ogg_link;

typedef struct {
    audio_format format;
    const char *signature; /* of the first packet */
    int header_count;
    size_t state_bytes; /* which start as zeros */
    /* `link` is complete after the last header. It comes with the rate of the links before, or 0.
     * False if the header is bad. */
    bool (*take_header)(void *state, int number, ogg_packet *packet, ogg_link *link);
    /* The frames that a packet stands for, or -1. Call it once for each, in their order.
     * `carried` starts as 0, and is all that one call leaves for the next. */
    int (*measure)(void *state, ogg_packet *packet, uint16_t *carried);
    /* Writes those frames, or is false. The first packet after others were left out gives junk. */
    bool (*decode)(void *state, ogg_packet *packet, bool follows_gap, float *into, int frames);
    void (*close)(void *state);
} ogg_codec;

extern const ogg_codec ogg_opus, ogg_vorbis;
