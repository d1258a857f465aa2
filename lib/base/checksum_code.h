/* xxHash, for the instructions that the including file is compiled with. A walk is made of its
 * inner functions, since its streaming interface copies part of every stretch into a buffer. */
#pragma once

#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The numbers of XXH3's specification. Those from LAST_ on are offsets into its secret. */
enum {
    STRIPE_BYTES = 64,
    SECRET_STEP = 8,
    LAST_STRIPE_SECRET = 121,
    SCRAMBLE_SECRET = 128,
    MERGE_SECRET = 11
};

static uint64_t whole(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}

static inline void add_stripes(uint64_t *restrict sums, const char *data, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        XXH3_accumulate_512(sums, data + i * STRIPE_BYTES, XXH3_kSecret + i * SECRET_STEP);
}

static uint64_t end_block(checksum_walk *walk, const char *end) {
    uint64_t bytes = (uint64_t)(end - walk->block);
    if (walk->next == walk->block) /* short inputs have rules of their own */
        return whole(walk->block, bytes);
    add_stripes(walk->sums, walk->next, (end - walk->next - 1) / STRIPE_BYTES);
    XXH3_accumulate_512(walk->sums, end - STRIPE_BYTES, XXH3_kSecret + LAST_STRIPE_SECRET);
    return XXH3_mergeAccs(walk->sums, XXH3_kSecret + MERGE_SECRET, bytes * XXH_PRIME64_1);
}

__attribute__((noinline)) static void take_last_step(checksum_walk *walk, const char *end) {
    if (end == walk->block)
        return;
    walk->is_right &= end_block(walk, end) == *walk->expected++;
    walk->block = walk->next = end;
}

static void step(checksum_walk *walk) {
    static const uint64_t first_sums[] = XXH3_INIT_ACC;
    const char *next = walk->next, *end = walk->end;
    if (end - walk->block > CHECKSUM_BLOCK_BYTES)
        end = walk->block + CHECKSUM_BLOCK_BYTES;
    if (end - next <= CHECKSUM_STEP_BYTES) {
        take_last_step(walk, end);
        return;
    }
    if (next == walk->block)
        memcpy(walk->sums, first_sums, sizeof walk->sums);
    add_stripes(walk->sums, next, CHECKSUM_STEP_BYTES / STRIPE_BYTES);
    XXH3_scrambleAcc(walk->sums, XXH3_kSecret + SCRAMBLE_SECRET);
    walk->next = next + CHECKSUM_STEP_BYTES;
}
