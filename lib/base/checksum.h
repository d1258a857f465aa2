/* XXH3, 64 bits, with no seed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CHECKSUM_BLOCK_BYTES = 65536, /* of a value's stored bytes, under one checksum */
    CHECKSUM_STEP_BYTES = 1024    /* XXH3's own round */
};

uint64_t checksum(const void *data, size_t bytes);

static inline uint64_t checksum_join(uint64_t first, uint64_t second) {
    return checksum((uint64_t[]){first, second}, 2 * sizeof first);
}

/* Verifies blocks a step at a time. A loop that copies them waits for memory, so a step for each
 * KiB costs it next to nothing; hashing them first would cost a third of its speed. */
typedef struct checksum_walk {
    _Alignas(64) uint64_t sums[8];
    const char *block, *next, *end;
    const uint64_t *expected; /* from `block` on */
    bool is_right;
    void (*step)(struct checksum_walk *walk); /* past the end, it does nothing */
} checksum_walk;

/* `expected` has a checksum for each block, the last of which may be short. */
void checksum_walk_start(checksum_walk *walk, const char *data, int64_t bytes,
                         const uint64_t *expected);
static inline bool checksum_walk_is_over(const checksum_walk *walk) {
    return walk->block == walk->end;
}
/* Takes the steps that are left, and tells whether every block was right. */
bool checksum_walk_end(checksum_walk *walk);

typedef struct {
    uint64_t (*whole)(const void *data, size_t bytes);
    void (*step)(checksum_walk *walk);
} checksum_code;

extern const checksum_code checksum_plain, checksum_avx2;
