/* xxHash is compiled in twice, since not every packaged build of it chooses AVX2 at run time. */
#include "base/checksum.h"

#include <pthread.h>

#include "base/checksum_code.h"
#include "base/machine.h"

const checksum_code checksum_plain = {whole, step};

static const checksum_code *chosen = &checksum_plain;

static void choose(void) {
#ifdef __x86_64__
    if (machine_has_avx2())
        chosen = &checksum_avx2;
#endif
}

static const checksum_code *fastest(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

uint64_t checksum(const void *data, size_t bytes) {
    return fastest()->whole(data, bytes);
}

void checksum_walk_start(checksum_walk *walk, const char *data, int64_t bytes,
                         const uint64_t *expected) {
    walk->block = walk->next = data;
    walk->end = data + bytes;
    walk->expected = expected;
    walk->is_right = true;
    walk->step = fastest()->step;
}

bool checksum_walk_end(checksum_walk *walk) {
    while (!checksum_walk_is_over(walk))
        walk->step(walk);
    return walk->is_right;
}
