/* The CPU's inner loops: plain C, with entries that vector versions overwrite. */
#pragma once

#include "base/checksum.h"
#include "cpu/lanes.h"

/* With `stream`, the stores may bypass the cache, and `fence` must follow them.
 * `into` is aligned to its element type; `source` need not be.
 * They take up to a step of `walk`, unless it is NULL, for each KiB that they read. */
typedef void (*cpu_convert_fn)(char *into, const char *source, int64_t count, bool audio,
                               bool stream, checksum_walk *walk);

typedef struct {
    cpu_convert_fn convert[NUMERIC_DTYPES][NUMERIC_DTYPES]; /* [from][to]; NULL is plain C */
    void (*copy)(char *into, const char *source, int64_t bytes, bool stream, checksum_walk *walk);
    /* `bits` is one element repeated, and `into` starts an element. */
    void (*fill)(char *into, uint64_t bits, int64_t bytes, bool stream);
    void (*fence)(void);
    const cpu_lanes *lanes;
    bool streams_fast;
} cpu_kernels;

void cpu_kernels_choose(cpu_kernels *kernels);
void cpu_kernels_add_avx2(cpu_kernels *kernels);
