#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_avx2(const void *data, size_t bytes) {
    return XXH3_64bits(data, bytes);
}
