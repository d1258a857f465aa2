/* One channel from several, the same when converting and when loading. */
#pragma once

#include <string.h>

#include "base/dtype.h"
#include "codec/codec.h"

static inline float channels_sample(const void *from, collate_dtype dtype, int64_t at) {
    return dtype == COLLATE_INT16 ? (float)((const int16_t *)from)[at] / 32768
                                  : ((const float *)from)[at];
}

/* A channel keeps its type. CHANNELS_MEAN takes aligned int16 or float32, and gives float32. */
static inline void channels_reduce(void *into, const void *from, collate_dtype dtype, int64_t rows,
                                   int64_t channels, int channel) {
    int64_t size = dtype_size(dtype);
    for (int64_t i = 0; channel >= 0 && i < rows; i++)
        memcpy((char *)into + i * size, (const char *)from + (i * channels + channel) * size,
               (size_t)size);
    for (int64_t i = 0; channel == CHANNELS_MEAN && i < rows; i++) {
        float sum = 0;
        for (int64_t c = 0; c < channels; c++)
            sum += channels_sample(from, dtype, i * channels + c);
        ((float *)into)[i] = sum / (float)channels;
    }
}
