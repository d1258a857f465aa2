/* The arithmetic of transforms. lanes/ has one source for it, which is compiled for each width of
 * vector. A lane is a frame, or a row or column of a long FFT, so lanes never mix. */
#pragma once

#include "backend/gains.h"
#include "base/size.h"
#include "cpu/fft_plan.h"

enum { MOST_LANES = 16, VECTOR_BYTES = MOST_LANES * sizeof(float) };

typedef struct {
    const spectrogram *gram;
    int width;
    fft_plan fft;
    float *roots;        /* exp(-2 pi i k / n_fft), for telling even and odd samples apart again */
    float *int16_window; /* the window times INT16_WINDOW_SCALE */
} frame_plan;

/* Int16 samples need an even hop, and are read in runs that can pass the end of a window. They
 * become floats in the upper half of 32 bits. Their scale is a power of two, so it changes no bit
 * of the result. */
enum { INT16_RUN = 8 };
#define INT16_WINDOW_SCALE 0x1p-31f

typedef struct {
    const void *first;
    bool are_int16; /* or else floats */
} frame_samples;

/* Every buffer needs room for MOST_LANES floats past its end, and `work` is aligned for vectors. */
typedef struct {
    int lanes;
    /* Makes `lanes` frames, whose windows start a hop apart. */
    void (*frames)(const frame_plan *plan, frame_samples samples, float *into, void *work);
    /* Replaces `count` samples by their spectrum. */
    void (*spectrum)(long_fft plan, float *values, int count, void *work);
    /* Replaces two signals by their circular convolutions with a response, which `work` remembers
     * for a next call that has NULL for it. All have the plan's number of points. */
    void (*convolve)(long_fft plan, const float *response, float *first, float *second, void *work);
    /* Adds to those of the totals that the measure needs. It reads nothing past the end. */
    void (*total)(const float *values, int64_t count, measure_kind measure, term_totals *totals);
    /* Adds a term's values to `into`, or else overwrites it. Neither needs room past its end. */
    void (*add_term)(float *into, const float *values, int64_t count, term_scale scale, bool adds);
    /* `values` starts at sample `first` of its clip. */
    void (*add_noise)(float *values, int64_t first, int64_t count, uint64_t key, float dither);
    /* In place, from values[-1] on, which is left as it is. */
    void (*emphasise)(float *values, int64_t count, float coefficient);
    /* Raises every value to at least `range` below the largest, and returns that level. */
    float (*limit_range)(float *values, int64_t count, float range);
    /* `sums` is room for two doubles a bin. */
    void (*moments)(const float *frames, int64_t count, int width, float *moments, double *sums);
    void (*normalize)(float *frames, int64_t count, int width, const float *moments);
    /* `samples` is where output 0's first tap lies. */
    void (*resample)(const resampler *ratio, const float *weights, const float *samples,
                     float *into, int64_t count, void *work);
} cpu_lanes;

extern const cpu_lanes lanes_plain, lanes_avx2, lanes_avx512;

/* In vectors. The work area holds the FFT and later the filters' sums; then the FFT's power. */
static inline int64_t frames_first_part(const frame_plan *plan) {
    return size_max(2 * (int64_t)(plan->fft.size + plan->fft.largest_radix), plan->width);
}

static inline int64_t frames_work_bytes(const frame_plan *plan) {
    return (frames_first_part(plan) + plan->gram->n_fft / 2 + 1 + 3 * (int64_t)MOST_LANES) *
           VECTOR_BYTES;
}

/* The outputs that one lane makes at a time: whole periods of the filter. It is 0 if a period is so
 * long that the lanes' stretches would not stay in the cache. */
static inline int64_t resample_stretch(const resampler *ratio) {
    enum { USUAL = 160, LONGEST = 1024 };
    int64_t periods = (USUAL + ratio->to - 1) / ratio->to;
    return periods * ratio->to <= LONGEST && periods * ratio->from <= LONGEST ? periods * ratio->to
                                                                              : 0;
}

static inline int64_t resample_work_bytes(const resampler *ratio) {
    int64_t stretch = resample_stretch(ratio);
    return stretch ? (stretch + stretch / ratio->to * ratio->from + ratio->taps + 4) * VECTOR_BYTES
                   : 0;
}

static inline int64_t long_fft_work_bytes(int64_t rows, int64_t columns) {
    return 4 * rows * (columns + MOST_LANES) * (int64_t)sizeof(float) +
           4 * (rows + columns) * VECTOR_BYTES;
}
