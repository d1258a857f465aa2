"""Indexes of version 2 whose checksums fit whatever a test has put in them."""

import struct

import xxhash

BLOCK = 65536


def vouch_for(index):
    """Makes the checksums fit the bytes, as docs/format.md gives them."""
    (trailer,) = struct.unpack_from("<q", index, 32)
    for block, start in enumerate(range(0, trailer, BLOCK)):
        part = index[max(start, 512) : min(start + BLOCK, trailer)]
        struct.pack_into("<Q", index, trailer + 8 * block, xxhash.xxh3_64_intdigest(part))
    struct.pack_into("<Q", index, 24, xxhash.xxh3_64_intdigest(index[trailer:]))
    return index
