/* xxHash, for the instructions that the including file is compiled with. */
#pragma once

#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(checksum_state), "the state must fit");

static uint64_t whole(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}

static void start(checksum_state *state) {
    XXH3_64bits_reset((XXH3_state_t *)(void *)state);
}

static void add(checksum_state *state, const void *data, size_t bytes) {
    XXH3_64bits_update((XXH3_state_t *)(void *)state, data, bytes);
}

static uint64_t end(const checksum_state *state) {
    return XXH3_64bits_digest((const XXH3_state_t *)(const void *)state);
}
