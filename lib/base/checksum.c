/* xxHash is compiled in twice, since not every packaged build of it chooses AVX2 at run time. */
#include "base/checksum.h"

#include <pthread.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/machine.h"

static uint64_t checksum_plain(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}

static uint64_t (*chosen)(const void *, size_t) = checksum_plain;

static void choose(void) {
#ifdef __x86_64__
    if (machine_has_avx2())
        chosen = checksum_avx2;
#endif
}

uint64_t checksum(const void *data, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen(data, bytes);
}
