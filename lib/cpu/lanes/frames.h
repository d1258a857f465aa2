/* One frame in each lane, from its window to its logarithm, without leaving the L1 cache. */
#pragma once

#include "cpu/lanes/fft.h"

INLINE void load_windowed(const spectrogram *gram, const float *samples, vec *x) {
    int64_t hop = gram->hop, length = gram->win_length;
    const float *window = gram->window;
    for (int64_t j = 0; j < length; j += 4) {
        vec columns[4];
        load_four_columns(samples + j, hop, columns);
        UNROLL
        for (int i = 0; i < 4; i++)
            x[j + i] = columns[i] * window[j + i];
    }
}

INLINE void load_as_kaldi(const spectrogram *gram, const float *samples, vec *x) {
    int64_t hop = gram->hop, length = gram->win_length;
    vec sum = {0};
    for (int64_t j = 0; j < length; j += 4) {
        load_four_columns(samples + j, hop, x + j);
        if (j + 4 <= length)
            sum += (x[j] + x[j + 1]) + (x[j + 2] + x[j + 3]);
    }
    for (int64_t j = length / 4 * 4; j < length; j++)
        sum += x[j];
    const float *window = gram->window;
    vec mean = sum / (float)length, before = x[0] - mean, emphasis = splat(gram->preemphasis);
    _Pragma("GCC unroll 4") for (int64_t j = 0; j < length; j++) {
        vec centred = x[j] - mean;
        x[j] = (centred - emphasis * before) * window[j];
        before = centred;
    }
}

/* Taken as each bin is made, the slow root overlaps with the work for the next. */
INLINE vec finish_bin(vec power, bool takes_root, float root_add) {
    return takes_root ? square_root(rounded(power) + root_add) : power;
}

/* The even samples went in as the real parts and the odd ones as the imaginary parts. */
INLINE void untangle_power(const frame_plan *plan, const cvec *z, vec *power, bool takes_root) {
    int64_t points = plan->fft.size;
    const int32_t *places = plan->fft.places;
    const float *roots = plan->roots, added = plan->gram->root_add;
    power[0] = finish_bin((z->re + z->im) * (z->re + z->im), takes_root, added);
    power[points] = finish_bin((z->re - z->im) * (z->re - z->im), takes_root, added);
    for (int64_t k = 1; 2 * k <= points; k++) {
        cvec low = z[places[k]], high = conjugate(z[places[points - k]]), plus, minus;
        butterfly_2_turned(add(low, high), multiply(subtract(low, high), root_at(roots, k)), &plus,
                           &minus);
        power[k] = finish_bin(0.25f * power_of(plus), takes_root, added);
        power[points - k] = finish_bin(0.25f * power_of(minus), takes_root, added);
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

INLINE void take_logarithm(const spectrogram *gram, vec *bins, int64_t width) {
    vec added = splat(gram->log_add), floor = splat(gram->log_floor);
    vec gain = splat(gram->log_gain), bias = splat(gram->log_bias);
    for (int64_t i = 0; i < width; i++)
        bins[i] = logarithm(at_least(bins[i] + added, floor)) * gain + bias;
}

static void make_frames(const frame_plan *plan, const float *samples, float *into, void *work) {
    const spectrogram *gram = plan->gram;
    int64_t width = plan->width;
    vec *x = work, *power = x + frames_first_part(plan) + LANES;
    if (gram->per_frame)
        load_as_kaldi(gram, samples, x);
    else
        load_windowed(gram, samples, x);
    transform_frames(plan, x, power);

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
