#include "cpu/kernels.h"

#include <string.h>

#include "base/machine.h"

static void copy_plain(char *into, const char *source, int64_t bytes, bool stream,
                       checksum_walk *walk) {
    (void)stream;
    int64_t at = 0;
    for (; walk && at + CHECKSUM_STEP_BYTES <= bytes; at += CHECKSUM_STEP_BYTES) {
        memcpy(into + at, source + at, CHECKSUM_STEP_BYTES);
        walk->step(walk);
    }
    memcpy(into + at, source + at, (size_t)(bytes - at));
}

static void fill_plain(char *into, uint64_t bits, int64_t bytes, bool stream) {
    (void)stream;
    if (bits == 0) {
        memset(into, 0, (size_t)bytes);
        return;
    }
    for (; bytes >= 8; bytes -= 8, into += 8)
        memcpy(into, &bits, 8);
    memcpy(into, &bits, (size_t)bytes);
}

static void fence_plain(void) {}

void cpu_kernels_choose(cpu_kernels *kernels) {
    *kernels = (cpu_kernels){
        .copy = copy_plain, .fill = fill_plain, .fence = fence_plain, .lanes = &lanes_plain};
    kernels->streams_fast = machine_streams_fast();
#ifdef __x86_64__
    if (machine_has_avx2()) {
        cpu_kernels_add_avx2(kernels);
        kernels->lanes = machine_has_avx512() ? &lanes_avx512 : &lanes_avx2;
    }
#endif
}
