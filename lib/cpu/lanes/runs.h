/* Work along runs of samples or bins. The plain loops are left to the compiler to vectorise. */
#pragma once

#include <math.h>

#include "backend/framing.h"
#include "cpu/lanes/vector.h"

static void emphasise(float *values, int64_t count, float coefficient) {
    for (float *at = values + (count - 1) / LANES * LANES; at >= values; at -= LANES)
        store(at, load(at) - coefficient * load(at - 1));
}

static float limit_range(float *values, int64_t count, float range) {
    for (int i = 0; i < LANES; i++)
        values[count + i] = -INFINITY;
    vec peaks = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        peaks = at_least(peaks, load(values + i));
    float floor = -INFINITY;
    for (int i = 0; i < LANES; i++)
        floor = fmaxf(floor, peaks[i] - range);
    for (int64_t i = 0; i < count; i += LANES)
        store(values + i, at_least(load(values + i), splat(floor)));
    return floor;
}

/* Sums are taken from the first frame, so that a constant bin has no deviation at all. */
static void measure_moments(const float *restrict frames, int64_t count, int width,
                            float *restrict moments, double *restrict sums) {
    memset(sums, 0, 2 * (size_t)width * sizeof *sums);
    for (const float *frame = frames; frame < frames + count * width; frame += width) {
        for (int i = 0; i < width; i++) {
            double offset = frame[i] - frames[i];
            sums[i] += offset;
            sums[width + i] += offset * offset;
        }
    }
    for (int i = 0; i < width; i++)
        edits_moments(count ? frames[i] : 0, sums[i], sums[width + i], count, &moments[i],
                      &moments[width + i]);
}

static void normalize(float *restrict frames, int64_t count, int width,
                      const float *restrict moments) {
    for (float *frame = frames; frame < frames + count * width; frame += width)
        for (int i = 0; i < width; i++)
            frame[i] = (frame[i] - moments[i]) * moments[width + i];
}

/* Several vectors of each, so that no addition waits for the last. */
enum { TOTALS = 2 * LANES };

typedef struct {
    double sum[TOTALS], squares[TOTALS], sizes[TOTALS];
    float peak[TOTALS];
} partial_totals;

/* In doubles, or a small variance would be lost beside a large mean. */
INLINE void add_to_totals(partial_totals *restrict parts, const float *restrict values,
                          bool only_squares) {
    for (int i = 0; i < TOTALS; i++) {
        double value = values[i];
        parts->squares[i] += value * value;
        if (only_squares)
            continue;
        float size = fabsf(values[i]);
        parts->sum[i] += value;
        parts->sizes[i] += size;
        parts->peak[i] = parts->peak[i] < size ? size : parts->peak[i];
    }
}

INLINE void total_run(const float *values, int64_t count, bool only_squares, term_totals *totals) {
    partial_totals parts = {0};
    for (; count >= TOTALS; count -= TOTALS, values += TOTALS)
        add_to_totals(&parts, values, only_squares);
    if (count > 0) {
        float last[TOTALS] = {0};
        add_to_totals(&parts, memcpy(last, values, (size_t)count * sizeof *last), only_squares);
    }
    term_totals all = *totals;
    for (int i = 0; i < TOTALS; i++) {
        all.squares += parts.squares[i];
        if (only_squares)
            continue;
        all.sum += parts.sum[i];
        all.sizes += parts.sizes[i];
        all.peak = all.peak < parts.peak[i] ? parts.peak[i] : all.peak;
    }
    *totals = all;
}

static void total_values(const float *values, int64_t count, measure_kind measure,
                         term_totals *totals) {
    if (measure == MEASURE_RMS)
        total_run(values, count, true, totals);
    else
        total_run(values, count, false, totals);
}

static void add_term(float *restrict into, const float *restrict values, int64_t count,
                     term_scale scale, bool adds) {
    for (int64_t i = 0; adds && i < count; i++)
        into[i] += (values[i] - scale.offset) * scale.gain;
    for (int64_t i = 0; !adds && i < count; i++)
        into[i] = (values[i] - scale.offset) * scale.gain;
}
