/* XXH3, 64 bits, with no seed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t checksum(const void *data, size_t bytes);

/* The same, a stretch at a time. */
typedef struct {
    _Alignas(64) char opaque[640];
} checksum_state;

typedef struct {
    uint64_t (*whole)(const void *data, size_t bytes);
    void (*start)(checksum_state *state);
    void (*add)(checksum_state *state, const void *data, size_t bytes);
    uint64_t (*end)(const checksum_state *state);
} checksum_code;

/* The fastest that this processor can run. */
const checksum_code *checksum_choose(void);
extern const checksum_code checksum_plain, checksum_avx2;

enum { CHECKSUM_BLOCK_BYTES = 65536 }; /* of a value's stored bytes, under one checksum */
