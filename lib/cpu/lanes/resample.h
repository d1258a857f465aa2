/* Resampling, in two ways that round alike, so that an output does not depend on which made it.
 * Tap t is added to partial sum t % LANES. Those are added in fours, and the fours in turn. */
#pragma once

#include "base/size.h"
#include "cpu/lanes/vector.h"

/* The partial sum that starts at these. `step` is the floats from one sample to the next. */
INLINE vec partial_sum(const float *samples, int64_t step, const float *weights, int64_t taps) {
    vec sum = load(samples) * (step == 1 ? load(weights) : splat(*weights));
    for (int64_t t = LANES; t < taps; t += LANES)
        sum += load(samples + t * step) * (step == 1 ? load(weights + t) : splat(weights[t]));
    return rounded(sum);
}

/* A lane is a tap. Each output's products are summed across the lanes, LANES outputs at a time. */
INLINE void resample_taps(const resampler *ratio, int64_t taps, const float *weights,
                          const float *samples, float *into, int64_t count) {
    int64_t to = ratio->to, whole = ratio->from / to, part = ratio->from % to;
    for (int64_t j = 0, phase = 0, rest = 0; j < count; j += LANES) {
        vec products[LANES], total = {0};
        UNROLL
        for (int i = 0; i < LANES; i++) {
            products[i] = partial_sum(samples, 1, weights + phase * taps, taps);
            phase = phase + 1 < to ? phase + 1 : 0;
            rest += part;
            samples += whole + (rest >= to);
            rest -= rest >= to ? to : 0;
        }
        UNROLL
        for (int i = 0; i < LANES; i += 4) {
            vec columns[4];
            load_four_columns((const float *)products + i, LANES, columns);
            total += sum_of_four(columns);
        }
        store(into + j, total);
    }
}

/* One phase at a time, so that its weights can stay in registers. */
INLINE void filter_stretches(const resampler *ratio, int64_t taps, const float *restrict weights,
                             const vec *restrict inputs, vec *restrict outputs, int64_t count) {
    int from = ratio->from, to = ratio->to;
    for (int phase = 0; phase < to; phase++, weights += taps) {
        const vec *input = inputs + phase * from / to;
        for (int64_t j = phase; j < count; j += to, input += from) {
            vec total = {0};
            UNROLL
            for (int i = 0; i < LANES; i += 4) {
                vec sums[4];
                UNROLL
                for (int k = 0; k < 4; k++)
                    sums[k] =
                        partial_sum((const float *)(input + i + k), LANES, weights + i + k, taps);
                total += sum_of_four(sums);
            }
            outputs[j] = total;
        }
    }
}

/* A lane is a stretch of `count` outputs. All are at the same phase, so nothing crosses lanes. */
INLINE void resample_stretches(const resampler *ratio, int64_t taps, const float *weights,
                               const float *samples, float *into, int64_t count, vec *work) {
    int64_t stride = count / ratio->to * ratio->from;
    vec *outputs = work, *inputs = work + count;
    for (int64_t i = 0; i < stride + taps; i += 4)
        load_four_columns(samples + i, stride, inputs + i);
    filter_stretches(ratio, taps, weights, inputs, outputs, count);
    for (int64_t j = 0; j < count; j += LANES) {
        int64_t at = j + LANES <= count ? j : count - LANES;
        transpose((const float *)(outputs + at), LANES, into + at, count);
    }
}

INLINE void resample_with(const resampler *ratio, int64_t taps, const float *weights,
                          const float *samples, float *into, int64_t count, void *work) {
    for (;;) {
        int64_t stretch = size_min(resample_stretch(ratio), count / LANES / ratio->to * ratio->to);
        if (stretch < LANES)
            break;
        resample_stretches(ratio, taps, weights, samples, into, stretch, work);
        samples += LANES * stretch / ratio->to * ratio->from;
        into += LANES * stretch;
        count -= LANES * stretch;
    }
    resample_taps(ratio, taps, weights, samples, into, count);
}

static void resample(const resampler *ratio, const float *weights, const float *samples,
                     float *into, int64_t count, void *work) {
    if (ratio->taps == 16)
        resample_with(ratio, 16, weights, samples, into, count, work);
    else
        resample_with(ratio, ratio->taps, weights, samples, into, count, work);
}
