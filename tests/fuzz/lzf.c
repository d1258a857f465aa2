/* The LZF decoder, into exactly the room that it asks for. */
#include "formats/hdf5/lzf.h"

#include <stdlib.h>

#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int64_t made = lzf_unpack(data, (int64_t)size, NULL);
    uint8_t *into = made > 0 ? malloc((size_t)made) : NULL;
    if (into && lzf_unpack(data, (int64_t)size, into) != made)
        abort();
    free(into);
    return 0;
}
