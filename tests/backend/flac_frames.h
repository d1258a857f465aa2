/* FLAC frames of 16 bits for the device to decode, and what libFLAC makes of them. */
#pragma once

#include "base/buffer.h"
#include "faults/faults.h"

typedef struct {
    buffer bytes, starts; /* int64: of each frame, and then the end of the last */
    int64_t rows;
    int channels;
} test_frames;

void frames_free(test_frames *frames);

/* Interleaved. In turns: speech-like tones, silence, a constant, noise, wasted bits and clipping.
 */
int16_t *make_signal(int64_t rows, int channels);

test_frames encode_with_libflac(const int16_t *samples, int64_t rows, int channels, int level);
/* One frame, with every choice that the format has drawn at random. No encoder makes them all. */
test_frames encode_at_random(const int16_t *samples, int rows, int channels);
/* NULL if libFLAC refuses them. The caller frees the samples. */
int16_t *decode_with_libflac(const test_frames *frames);

uint8_t frame_crc8(const void *bytes, int64_t count);
/* Writes a frame's last two bytes. */
void mend_crc16(char *frame, int64_t count);
