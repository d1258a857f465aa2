/* One frame in each lane, from its window to its logarithm, without leaving the L1 cache. */
#pragma once

#include "cpu/lanes/fft.h"

INLINE void load_windowed(const spectrogram *gram, const float *window, const float *samples,
                          vec *x) {
    int64_t hop = gram->hop, length = gram->win_length;
    for (int64_t j = 0; j < length; j += 4) {
        vec columns[4];
        load_four_columns(samples + j, hop, columns);
        UNROLL
        for (int i = 0; i < 4; i++)
            x[j + i] = columns[i] * window[j + i];
    }
}

INLINE void load_as_kaldi(const spectrogram *gram, const float *window, const float *samples,
                          vec *x) {
    int64_t hop = gram->hop, length = gram->win_length, whole = length / 4 * 4;
    vec sum = {0};
    for (int64_t j = 0; j < whole; j += 4) {
        vec columns[4];
        load_four_columns(samples + j, hop, columns);
        sum += (columns[0] + columns[1]) + (columns[2] + columns[3]);
        UNROLL
        for (int i = 0; i < 4; i++)
            x[j + i] = columns[i];
    }
    if (whole < length)
        load_four_columns(samples + whole, hop, x + whole);
    for (int64_t j = whole; j < length; j++)
        sum += x[j];
    vec mean = sum / (float)length, before = x[0] - mean, emphasis = splat(gram->preemphasis);
    _Pragma("GCC unroll 8") for (int64_t j = 0; j < length; j++) {
        vec centred = x[j] - mean;
        x[j] = (centred - emphasis * before) * window[j];
        before = centred;
    }
}

/* Taken as each bin is made, the slow root overlaps with the work for the next. */
INLINE vec finish_bin(vec power, bool takes_root, float root_add) {
    return takes_root ? square_root(rounded(power) + root_add) : power;
}

/* The even samples went in as the real parts and the odd ones as the imaginary parts, all halved.
 */
INLINE void untangle_power(const frame_plan *plan, const cvec *z, vec *power, bool takes_root) {
    int64_t points = plan->fft.size;
    const int32_t *places = plan->fft.places;
    const float *roots = plan->roots, added = plan->gram->root_add;
    power[0] = finish_bin(4 * (z->re + z->im) * (z->re + z->im), takes_root, added);
    power[points] = finish_bin(4 * (z->re - z->im) * (z->re - z->im), takes_root, added);
    _Pragma("GCC unroll 2") for (int64_t k = 1; k <= points / 2; k++) {
        cvec low = z[places[k]], high = conjugate(z[places[points - k]]), root = root_at(roots, k);
        cvec even = add(low, high), odd = subtract(low, high);
        /* even - i * root * odd and even + i * root * odd, in six multiply-adds */
        cvec plus = {even.re + root.re * odd.im + root.im * odd.re,
                     even.im - root.re * odd.re + root.im * odd.im};
        cvec minus = {multiply_add(even.re, splat(2), -plus.re),
                      multiply_add(even.im, splat(2), -plus.im)};
        power[k] = finish_bin(power_of(plus), takes_root, added);
        power[points - k] = finish_bin(power_of(minus), takes_root, added);
    }
}

INLINE void transform_frames(const frame_plan *plan, vec *x, vec *power) {
    cvec *z = (cvec *)x;
    int64_t n_fft = plan->gram->n_fft;
    for (int64_t j = plan->gram->win_length; j < n_fft; j++)
        x[j] = splat(0);
    for (int64_t j = n_fft % 2 ? n_fft - 1 : -1; j >= 0; j--)
        z[j] = (cvec){x[j], splat(0)};
    fft(&plan->fft, z, z + plan->fft.size);
    if (n_fft % 2 == 0 && plan->gram->takes_root)
        untangle_power(plan, z, power, true);
    else if (n_fft % 2 == 0)
        untangle_power(plan, z, power, false);
    else
        for (int64_t k = 0; 2 * k < n_fft; k++)
            power[k] = finish_bin(power_of(z[plan->fft.places[k]]), plan->gram->takes_root,
                                  plan->gram->root_add);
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

/* In two passes: as one, each value's chain of steps is longer than the processor looks ahead. */
INLINE void take_logarithm(const spectrogram *gram, vec *bins, vec *spare, int64_t width) {
    vec added = splat(gram->log_add), floor = splat(gram->log_floor);
    vec gain = splat(gram->log_gain), bias = splat(gram->log_bias);
    for (int64_t i = 0; i < width; i++) {
        log_parts parts = logarithm_begin(at_least(bins[i] + added, floor));
        bins[i] = parts.ratio;
        spare[i] = parts.whole;
    }
    for (int64_t i = 0; i < width; i++)
        bins[i] = logarithm_end((log_parts){spare[i], bins[i]}) * gain + bias;
}

static void make_frames(const frame_plan *plan, const float *samples, float *into, void *work) {
    const spectrogram *gram = plan->gram;
    int64_t width = plan->width;
    vec *x = work, *power = x + frames_first_part(plan) + LANES;
    if (gram->per_frame)
        load_as_kaldi(gram, plan->window, samples, x);
    else
        load_windowed(gram, plan->window, samples, x);
    transform_frames(plan, x, power);

    vec *bins = x; /* still in the cache */
    if (gram->filter_count)
        apply_filters(gram, power, bins);
    else
        bins = power;
    if (gram->log)
        take_logarithm(gram, bins, gram->filter_count ? power : x, width);
    /* The last square can spill into the next frame, so it goes first. */
    for (int64_t i = (width - 1) / LANES * LANES; i >= 0; i -= LANES)
        transpose((const float *)(bins + i), LANES, into + i, width);
}
