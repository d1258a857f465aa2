/* Counter-based random numbers. A draw depends on what it is for, never on the draws before it,
 * so ranks, workers and resumed runs all agree. Plans and datasets depend on these values. */
#pragma once

#include <Random123/philox.h>

/* The numbers are part of every result: only ever add to them. */
typedef enum {
    RANDOM_DITHER = 1,
    RANDOM_CROP = 2,
    RANDOM_SPEED = 3,
    RANDOM_TIME_MASKS = 4,
    RANDOM_FREQ_MASKS = 5,
    RANDOM_TIME_WARP = 6,
    RANDOM_RANK_SEED = 7,
    RANDOM_STAND_IN = 8,
    RANDOM_APPLY = 9,
    RANDOM_CHANNEL = 10,
    RANDOM_LEVEL = 11,
    RANDOM_MIX = 12,
    RANDOM_REVERB = 13,
    RANDOM_SUBSTITUTE = 14,
    RANDOM_ONE_OF = 15,
    RANDOM_PLAN = 16 /* and those above it */
} random_purpose;

typedef struct {
    philox4x64_key_t key;
    philox4x64_ctr_t counter, block;
    unsigned used;
} random_stream;

/* `item` is a record, or whatever else the purpose tells apart. */
static inline random_stream random_start(uint64_t seed, int64_t epoch, int64_t item,
                                         random_purpose purpose) {
    return (random_stream){.key = {{seed, purpose}},
                           .counter = {{0, (uint64_t)epoch, (uint64_t)item, 0}}};
}

static inline uint64_t random_next(random_stream *stream) {
    if (stream->used % 4 == 0) {
        stream->block = philox4x64(stream->counter, stream->key);
        stream->counter.v[0]++;
    }
    return stream->block.v[stream->used++ % 4];
}

/* From 0 to bound - 1. The bias is below bound / 2^64. */
static inline int64_t random_below(random_stream *stream, int64_t bound) {
    return (int64_t)((__uint128_t)random_next(stream) * (uint64_t)bound >> 64);
}

/* Above 0 and below 1. */
static inline double random_share(random_stream *stream) {
    return ((double)(random_next(stream) >> 12) + 0.5) * 0x1p-52;
}
