#include "plan/shuffle.h"

#include "plan/mt19937.h"

/* From here on, PyTorch finds 32-bit draws too biased and shuffles another way. */
#define WIDE_DRAWS_FROM (UINT32_MAX / 20)

static void swap(uint32_t *a, uint32_t *b) {
    uint32_t held = *a;
    *a = *b;
    *b = held;
}

void shuffle_as_torch(uint32_t *items, int64_t count, uint64_t seed) {
    mt19937 generator;
    mt19937_seed(&generator, (uint32_t)seed);
    uint32_t size = (uint32_t)count;
    for (uint32_t i = 0; i < size; i++) {
        uint64_t draw = mt19937_next(&generator);
        uint32_t other = size < WIDE_DRAWS_FROM
                             ? i + (uint32_t)draw % (size - i)
                             : (uint32_t)((draw << 32 | mt19937_next(&generator)) % (i + 1));
        swap(&items[i], &items[other]);
    }
}

void shuffle_by_stream(uint32_t *items, int64_t count, random_stream stream) {
    enum { AHEAD = 64 }; /* draws are made first, so that their cache misses overlap */
    uint32_t *others[AHEAD];
    for (int64_t first = 0; first < count; first += AHEAD) {
        int64_t run = count - first < AHEAD ? count - first : AHEAD;
        for (int64_t i = 0; i < run; i++) {
            others[i] = &items[random_below(&stream, first + i + 1)];
            __builtin_prefetch(others[i], 1);
        }
        for (int64_t i = 0; i < run; i++)
            swap(&items[first + i], others[i]);
    }
}
