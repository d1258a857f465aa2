/* The 32-bit Mersenne Twister of Matsumoto and Nishimura, which PyTorch's CPU generator uses. */
#pragma once

#include <stdint.h>

enum { MT19937_WORDS = 624, MT19937_SHIFT = 397 };

typedef struct {
    uint32_t words[MT19937_WORDS];
    uint32_t at;
} mt19937;

static inline void mt19937_seed(mt19937 *generator, uint32_t seed) {
    for (uint32_t i = 0; i < MT19937_WORDS; i++) {
        generator->words[i] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + i + 1;
    }
    generator->at = 0;
}

static inline uint32_t mt19937_next(mt19937 *generator) {
    uint32_t *words = generator->words, at = generator->at;
    generator->at = (at + 1) % MT19937_WORDS;
    uint32_t joined = (words[at] & 0x80000000u) | (words[generator->at] & 0x7fffffffu);
    uint32_t word =
        words[(at + MT19937_SHIFT) % MT19937_WORDS] ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0dfu);
    words[at] = word;
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680u;
    word ^= word << 15 & 0xefc60000u;
    return word ^ word >> 18;
}
