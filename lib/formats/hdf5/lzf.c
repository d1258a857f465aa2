#include "formats/hdf5/lzf.h"

#include <hdf5.h>
#include <string.h>

enum { LZF_FILTER = 32000, CHUNK_BYTES_AT = 2 /* among the values that h5py gives the filter */ };

/* The top three bits of a control byte are 0 before literal bytes, and else the length of a copy
 * of earlier output. At 7, a further byte adds to it. */
int64_t lzf_unpack(const uint8_t *packed, int64_t size, uint8_t *into) {
    int64_t made = 0;
    for (int64_t at = 0; at < size;) {
        int64_t kind = packed[at] >> 5, low = packed[at] & 31;
        int64_t following = kind == 0 ? low + 1 : 1 + (kind == 7);
        const uint8_t *rest = packed + at + 1;
        at += 1 + following;
        if (at > size)
            return -1;
        if (kind == 0) {
            if (into)
                memcpy(into + made, rest, (size_t)following);
            made += following;
            continue;
        }
        int64_t end = made + kind + 2 + (kind == 7 ? rest[0] : 0);
        int64_t back = (low << 8) + rest[following - 1] + 1;
        if (back > made)
            return -1;
        for (; into && made < end; made++) /* a copy may overlap its own source */
            into[made] = into[made - back];
        made = end;
    }
    return made;
}

static size_t run_filter(unsigned flags, size_t value_count, const unsigned values[], size_t size,
                         size_t *room, void **chunk) {
    int64_t made = flags & H5Z_FLAG_REVERSE ? lzf_unpack(*chunk, (int64_t)size, NULL) : -1;
    if (made <= 0 || made > UINT32_MAX)
        return 0;
    /* libhdf5 reads a whole chunk from the result, even if damage has made it shorter. */
    size_t whole = (size_t)made;
    if (value_count > CHUNK_BYTES_AT && values[CHUNK_BYTES_AT] > whole)
        whole = values[CHUNK_BYTES_AT];
    uint8_t *unpacked = H5allocate_memory(whole, whole > (size_t)made);
    if (!unpacked)
        return 0;
    lzf_unpack(*chunk, (int64_t)size, unpacked);
    H5free_memory(*chunk);
    *chunk = unpacked;
    *room = whole;
    return (size_t)made;
}

void lzf_offer_filter(int filter) {
    static const H5Z_class2_t reader = {.version = H5Z_CLASS_T_VERS,
                                        .id = LZF_FILTER,
                                        .decoder_present = true,
                                        .name = "lzf",
                                        .filter = run_filter};
    if (filter == LZF_FILTER && H5Zfilter_avail(filter) <= 0)
        H5Zregister(&reader);
}
