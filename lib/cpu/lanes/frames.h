/* One frame in each lane, from its window to its logarithm, without leaving the L1 cache. */
#pragma once

#include "cpu/lanes/windows.h"

typedef struct {
    vec *bins;
    const float *roots;
    int64_t points;
    bool takes_root;
    float root_add;
} power_spectrum;

/* Taken as each bin is made, the slow root overlaps with the work for the next. */
INLINE void put_bin(power_spectrum into, int64_t k, vec power) {
    into.bins[k] = into.takes_root ? square_root(rounded(power) + into.root_add) : power;
}

/* Tells the even and the odd samples apart again, from the FFT's bins k and points - k. */
INLINE void untangle_pair(power_spectrum into, int64_t k, cvec low, cvec mirrored) {
    cvec high = conjugate(mirrored), plus, minus;
    butterfly_2_turned(add(low, high), multiply(subtract(low, high), root_at(into.roots, k)), &plus,
                       &minus);
    put_bin(into, k, 0.25f * power_of(plus));
    put_bin(into, into.points - k, 0.25f * power_of(minus));
}

INLINE void untangle_every(int64_t step, power_spectrum into, const int32_t *places,
                           const cvec *z) {
    put_bin(into, 0, (z->re + z->im) * (z->re + z->im));
    put_bin(into, into.points, (z->re - z->im) * (z->re - z->im));
    for (int64_t k = step; 2 * k <= into.points; k += step)
        untangle_pair(into, k, z[places[k]], z[places[into.points - k]]);
}

/* The last pass's butterfly g makes the bins g + q * count, and their mirror images come from the
 * butterfly count - g. So two are untangled together, and their bins are never stored. */
INLINE void untangle_in_last_pass(power_spectrum into, const int32_t *places, cvec *z) {
    int64_t count = into.points / 8, step = count % 2 ? count : count / 2;
    for (int64_t g = 1; 2 * g < count; g++) {
        cvec x[2][8];
        UNROLL
        for (int side = 0; side < 2; side++) {
            UNROLL
            for (int q = 0; q < 8; q++)
                x[side][q] = z[places[side ? count - g : g] + q];
            butterfly_8(x[side]);
        }
        UNROLL
        for (int q = 0; q < 4; q++) {
            untangle_pair(into, g + q * count, x[0][q], x[1][7 - q]);
            untangle_pair(into, count - g + q * count, x[1][q], x[0][7 - q]);
        }
    }
    for (int64_t g = 0; g < count; g += step) /* those that are their own mirror images */
        butterfly(z + places[g], 1, 8, NULL);
    untangle_every(step, into, places, z);
}

INLINE void finish_fft(const frame_plan *plan, int done, cvec *z, vec *power, bool takes_root) {
    const fft_plan *fft = &plan->fft;
    power_spectrum into = {power, plan->roots, fft->size, takes_root, plan->gram->root_add};
    bool is_tangled = plan->gram->n_fft % 2 == 0;
    /* Two butterflies take the 32 registers of AVX-512. */
    bool can_join = LANES == 16 && is_tangled && fft->pass_count > 1 &&
                    fft->passes[fft->pass_count - 1].radix == 8;
    run_passes(fft, done, fft->pass_count - can_join, z, z + fft->size);
    if (can_join)
        untangle_in_last_pass(into, fft->places, z);
    else if (is_tangled)
        untangle_every(1, into, fft->places, z);
    else
        for (int64_t k = 0; 2 * k < fft->size; k++)
            put_bin(into, k, power_of(z[fft->places[k]]));
}

INLINE void apply_filters(const spectrogram *gram, const vec *power, vec *bins) {
    const float *weight = gram->weights;
    const mel_filter *filter = gram->filters, *end = filter + gram->filter_count;
    for (; filter < end; filter++) {
        const vec *bin = power + filter->first;
        vec even = {0}, odd = {0};
        int left = filter->count;
        for (; left >= 2; left -= 2, bin += 2, weight += 2) {
            even += bin[0] * weight[0];
            odd += bin[1] * weight[1];
        }
        if (left)
            even += *bin * *weight++;
        *bins++ = even + odd;
    }
}

INLINE void take_logarithm(const spectrogram *gram, vec *bins, int64_t width) {
    vec added = splat(gram->log_add), floor = splat(gram->log_floor);
    vec gain = splat(gram->log_gain), bias = splat(gram->log_bias);
    for (int64_t i = 0; i < width; i++)
        bins[i] = logarithm(at_least(bins[i] + added, floor)) * gain + bias;
}

static void make_frames(const frame_plan *plan, frame_samples samples, float *into, void *work) {
    const spectrogram *gram = plan->gram;
    int64_t width = plan->width;
    vec *x = work, *power = x + frames_first_part(plan) + LANES;
    int done = window_frames(plan, samples, work);
    if (gram->takes_root)
        finish_fft(plan, done, work, power, true);
    else
        finish_fft(plan, done, work, power, false);

    vec *bins = x; /* still in the cache */
    if (gram->filter_count)
        apply_filters(gram, power, bins);
    else
        bins = power;
    if (gram->log)
        take_logarithm(gram, bins, width);
    /* The last square can spill into the next frame, so it goes first. */
    for (int64_t i = (width - 1) / LANES * LANES; i >= 0; i -= LANES)
        transpose((const float *)(bins + i), LANES, into + i, width);
}
