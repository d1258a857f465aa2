/* Dither: noise_block and noise_from_bits of backend/framing.h, for many samples at once. */
#pragma once

#include "backend/framing.h"
#include "cpu/lanes/vector.h"

/* Each round waits for the one before, so a run draws as many chains as the registers hold. */
enum { CHAINS = LANES / 4, NOISE_RUN = 2 * CHAINS * LANES };

#ifdef __AVX2__

/* A word of Philox lies in the low half of a wide lane, and the high half is ignored. */
typedef uint64_t wide __attribute__((vector_size(4 * LANES)));

INLINE wide multiply_words(wide words, uint64_t factor) {
#if LANES == 16
    return (wide)_mm512_mul_epu32((__m512i)words, (__m512i)((wide){0} + factor));
#else
    return (wide)_mm256_mul_epu32((__m256i)words, (__m256i)((wide){0} + factor));
#endif
}

/* Within each quarter: the words of one block, which is in the first wide lanes or the second. */
INLINE ivec words_of_block(const wide words[4], bool second) {
    vec front = alternate_lanes((vec)words[0], (vec)words[1], false);
    vec back = alternate_lanes((vec)words[2], (vec)words[3], false);
    return (ivec)alternate_lanes(front, back, second);
}

INLINE void philox_round(wide words[4], uint64_t key, uint64_t round) {
    wide first = multiply_words(words[0], PHILOX_M4x32_0);
    wide second = multiply_words(words[2], PHILOX_M4x32_1);
    words[0] = second >> 32 ^ words[1] ^ (key + round * PHILOX_W32_0);
    words[1] = second;
    words[2] = first >> 32 ^ words[3] ^ ((key >> 32) + round * PHILOX_W32_1);
    words[3] = first;
}

INLINE void draw_run(uint64_t key, int64_t block, ivec *bits) {
    wide offsets, words[CHAINS][4] = {0};
    for (int i = 0; i < LANES / 2; i++)
        offsets[i] = (uint64_t)(i / 2 + i % 2 * LANES / 4);
    UNROLL
    for (int64_t i = 0; i < CHAINS; i++) {
        words[i][0] = offsets + (uint64_t)(block + i * LANES / 2);
        words[i][1] = words[i][0] >> 32;
    }
    UNROLL
    for (uint64_t round = 0; round < NOISE_ROUNDS; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
            philox_round(words[i], key, round);
    }
    UNROLL
    for (int i = 0; i < 2 * CHAINS; i++)
        bits[i] = words_of_block(words[i / 2], i % 2);
}

#else

INLINE void draw_run(uint64_t key, int64_t block, ivec *bits) {
    for (int i = 0; i < 2; i++)
        memcpy(&bits[i], noise_block(key, block + i).v, sizeof bits[i]);
}

#endif

static void add_noise(float *values, int64_t first, int64_t count, uint64_t key, float dither) {
    enum { SAMPLES = 256, BLOCKS = SAMPLES / 4 };
    for (int64_t end = first + count, block = first / 4; 4 * block < end; block += BLOCKS) {
        ivec bits[SAMPLES / LANES];
        for (int64_t i = 0; i < SAMPLES; i += NOISE_RUN)
            draw_run(key, block + i / 4, bits + i / LANES);
        int64_t stop = end < 4 * (block + BLOCKS) ? end : 4 * (block + BLOCKS);
        for (int64_t i = first > 4 * block ? first : 4 * block; i < stop; i++)
            values[i - first] += dither * noise_from_bits(((const uint32_t *)bits)[i - 4 * block]);
    }
}
