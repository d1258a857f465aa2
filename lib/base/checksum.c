/* xxHash is compiled in twice, since not every packaged build of it chooses AVX2 at run time. */
#include "base/checksum.h"

#include <pthread.h>

#include "base/checksum_code.h"
#include "base/machine.h"

const checksum_code checksum_plain = {whole, start, add, end};

static const checksum_code *chosen = &checksum_plain;

static void choose(void) {
#ifdef __x86_64__
    if (machine_has_avx2())
        chosen = &checksum_avx2;
#endif
}

const checksum_code *checksum_choose(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

uint64_t checksum(const void *data, size_t bytes) {
    return checksum_choose()->whole(data, bytes);
}
