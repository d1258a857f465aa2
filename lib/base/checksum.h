/* XXH3, 64 bits, with no seed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t checksum(const void *data, size_t bytes);
uint64_t checksum_avx2(const void *data, size_t bytes);

enum { CHECKSUM_BLOCK_BYTES = 65536 }; /* of a value's stored bytes, under one checksum */
