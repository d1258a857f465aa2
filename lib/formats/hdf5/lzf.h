/* The LZF filter, which h5py has built in and libhdf5 lacks. We only read it. */
#pragma once

#include <stdint.h>

/* Gives the bytes that `packed` unpacks to, or -1 if it is damaged. With a NULL `into` it only
 * counts them. */
int64_t lzf_unpack(const uint8_t *packed, int64_t size, uint8_t *into);

/* Call it inside hdf5_enter. It leaves alone an LZF filter that the process has already. */
void lzf_offer_filter(int filter);
