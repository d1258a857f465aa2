/* How an HDF5 file is known. */
#pragma once

#include "base/size.h"

#define HDF5_SIGNATURE "\x89HDF\r\n\x1a\n"
enum { HDF5_SIGNATURE_BYTES = 8 };

/* It is at the start, or past a user block, whose size is a power of two from 512 on. */
static inline int64_t hdf5_next_signature_place(int64_t at) {
    return size_max(512, size_mul(at, 2));
}
