/* Elements as they lie in memory. */
#include <string.h>

#include "codec/codec.h"

static byte_range find(byte_range decoded, int64_t stored_bytes) {
    (void)stored_bytes;
    return decoded;
}

static collate_status decode(const char *stored, byte_range decoded, char *into, const char **data,
                             collate_error *error) {
    (void)error;
    *data = stored;
    if (into && into != stored)
        *data = memcpy(into, stored, (size_t)(decoded.high - decoded.low));
    return COLLATE_OK;
}

const codec raw_codec = {.is_verbatim = true, .find = find, .decode = decode};
