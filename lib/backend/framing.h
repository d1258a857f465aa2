/* What an op does to single samples and frames, for the CPU and the CUDA kernels alike. */
#pragma once

#ifdef __CUDACC__
#define R123_CUDA_DEVICE __host__ __device__
#endif
#include <Random123/philox.h>
#include <math.h>

#include "backend/op.h"

/* Which sample of a clip stands at `index`, or -1 for a zero. A clip that is shorter than the
 * overhang is reflected again and again. */
SHARED_INLINE int64_t framing_source(const spectrogram *gram, int64_t index, int64_t length) {
    int64_t whole = gram->fixed_samples ? gram->fixed_samples : length;
    if (index < 0 || index >= whole) {
        if (gram->edges != EDGES_REFLECT && gram->edges != EDGES_SYMMETRIC)
            return -1;
        int repeats = gram->edges == EDGES_SYMMETRIC;
        int64_t period = 2 * (whole - 1 + repeats);
        index = index < 0 ? -index - repeats : index;
        if (index >= period)
            index = period ? index % period : 0;
        index = index < whole ? index : period - repeats - index;
    }
    return index < length ? index : -1;
}

/* The samples that features are made from. */
SHARED_INLINE int64_t framing_length(const spectrogram *gram, int64_t length) {
    return gram->fixed_samples && length > gram->fixed_samples ? gram->fixed_samples : length;
}

enum { NOISE_ROUNDS = 7 };

/* The random bits of samples 4 * block to 4 * block + 3. */
SHARED_INLINE philox4x32_ctr_t noise_block(uint64_t noise_key, int64_t block) {
    philox4x32_ctr_t counter = {{(uint32_t)block, (uint32_t)(block >> 32), 0, 0}};
    philox4x32_key_t key = {{(uint32_t)noise_key, (uint32_t)(noise_key >> 32)}};
    return philox4x32_R(NOISE_ROUNDS, counter, key);
}

/* The sum of four bytes is close to normal, and unlike a logarithm it is the same everywhere. */
SHARED_INLINE float noise_from_bits(uint32_t bits) {
    uint32_t pairs = (bits & 0xff00ffu) + (bits >> 8 & 0xff00ffu);
    return (float)((int32_t)((pairs & 0xffffu) + (pairs >> 16)) - 510) * (1 / 147.80054f);
}

SHARED_INLINE float noise_at(uint64_t noise_key, int64_t index) {
    philox4x32_ctr_t bits = noise_block(noise_key, index / 4);
    return noise_from_bits(index & 2 ? (index & 1 ? bits.v[3] : bits.v[2])
                                     : (index & 1 ? bits.v[1] : bits.v[0]));
}

/* A frame of a warped record is (1 - share) of frame `below` and `share` of frame `above`. */
typedef struct {
    int64_t below, above;
    float share;
} warp_source;

/* Each side of the moved frame is stretched as by torch's interpolate(mode="linear"). */
SHARED_INLINE warp_source warp_source_of(const clip_row *clip, int64_t frame) {
    warp_source found = {frame, frame, 0};
    if (clip->warp_from == clip->warp_to || frame >= clip->own_frames)
        return found;
    bool left = frame < clip->warp_to;
    int64_t base = left ? 0 : clip->warp_from;
    int64_t have = left ? clip->warp_from : clip->own_frames - clip->warp_from;
    int64_t want = left ? clip->warp_to : clip->own_frames - clip->warp_to;
    int64_t scaled = (2 * (left ? frame : frame - clip->warp_to) + 1) * have - want;
    scaled = scaled > 0 ? scaled : 0; /* the position, times 2 * want */
    int64_t whole = scaled / (2 * want);
    found.below = base + whole;
    found.above = base + (whole + 1 < have ? whole + 1 : whole);
    found.share = (float)(scaled - whole * 2 * want) / (float)(2 * want);
    return found;
}

/* A bin's mean and 1 / deviation, from the sums of its `count` offsets from `origin`. */
SHARED_INLINE void edits_moments(float origin, double sum, double squares, int64_t count,
                                 float *mean, float *scale) {
    double offset = count > 0 ? sum / (double)count : 0;
    double variance = count > 1 ? (squares - offset * sum) / (double)(count - 1) : 0;
    *mean = (float)(origin + offset);
    *scale = 1 / ((float)sqrt(fmax(variance, 0.0)) + DEVIATION_GUARD);
}

/* Which step of the input the output has as its `step`, or -1 for zeros. */
SHARED_INLINE int64_t gather_source(const gathering *how, const frame_span *spans, int64_t step,
                                    int64_t length) {
    if (how->rule == GATHER_ZEROS || length == 0)
        return step < length ? step : -1;
    if (how->rule == GATHER_REPEAT)
        return step % length;
    if (how->rule == GATHER_STACK) {
        int64_t source = step / how->joined * how->stride + step % how->joined;
        source -= (how->joined - 1) / 2;
        if (source < 0)
            return 0;
        return source < length ? source : length - 1;
    }
    for (int i = how->substitutions - 1; i >= 0; i--)
        if (step >= spans[i].first && step - spans[i].first < spans[i].count)
            return step - spans[i].back;
    return step;
}

/* Where a row's frame starts in the output, in elements. */
SHARED_INLINE int64_t frame_place(const op_call *op, int64_t row, int64_t begin, int64_t frame) {
    return op->layout == LAYOUT_TIME_MAJOR ? (frame * op->row_count + row) * op->width
                                           : begin + frame * op->width;
}
