/* One frame in each lane, from its samples to the first pass of its FFT. A point is two samples: an
 * even one as the real part, and the next as the imaginary part. */
#pragma once

#include "cpu/lanes/fft.h"

typedef enum {
    POINTS_PLAIN,
    POINTS_PACKED,   /* two int16 samples in the bits of each real part */
    POINTS_AS_KALDI, /* plain, and yet to be centred and pre-emphasised */
} point_form;

typedef struct {
    point_form form;
    const float *window;
    vec mean, emphasis;
} windowing;

/* Each sample comes out times 65536, which saves a shift. */
INLINE cvec unpack_point(vec packed) {
    return (cvec){__builtin_convertvector((ivec)((bits_vec)packed << 16), vec),
                  __builtin_convertvector((ivec)((bits_vec)packed & 0xffff0000), vec)};
}

/* Gives the sum of each frame, but for what is left over of fours. */
INLINE vec gather_floats(const spectrogram *gram, const float *samples, vec *x) {
    int64_t hop = gram->hop, length = gram->win_length;
    vec sum = {0};
    for (int64_t j = 0; j < length; j += 4) {
        load_four_columns(samples + j, hop, x + j);
        if (j + 4 <= length)
            sum += sum_of_four(x + j);
    }
    return sum;
}

/* The same. Two samples move as one float, which halves the shuffles. */
INLINE vec gather_int16(const spectrogram *gram, const void *samples, cvec *z, point_form form) {
    int64_t hop = gram->hop, length = gram->win_length;
    vec sum = {0}, packed[4];
    for (int64_t j = 0; j < length; j += INT16_RUN, z += 4) {
        load_four_columns((const float *)samples + j / 2, hop / 2, packed);
        UNROLL
        for (int i = 0; i < 4; i++) {
            if (form == POINTS_PACKED)
                z[i].re = packed[i];
            else
                z[i] = unpack_point(packed[i]);
        }
        UNROLL
        for (int64_t i = 0; i < INT16_RUN; i += 4)
            if (j + i + 4 <= length)
                sum += sum_of_four((const vec *)z + i);
    }
    return sum;
}

INLINE windowing gather(const frame_plan *plan, frame_samples samples, cvec *z, point_form form) {
    const spectrogram *gram = plan->gram;
    vec *x = (vec *)z;
    vec sum = samples.are_int16 ? gather_int16(gram, samples.first, z, form)
                                : gather_floats(gram, samples.first, x);
    for (int64_t j = gram->win_length / 4 * 4L; j < gram->win_length; j++)
        sum += x[j];
    return (windowing){form, samples.are_int16 ? plan->int16_window : gram->window,
                       sum / (float)gram->win_length, splat(gram->preemphasis)};
}

/* What take_point needs to start at a point. */
INLINE vec sample_before(windowing how, const cvec *z, int64_t point) {
    return (point ? z[point - 1].im : z->re) - how.mean;
}

INLINE cvec take_point(windowing how, const cvec *z, int64_t point, vec *before) {
    cvec x = how.form == POINTS_PACKED ? unpack_point(z[point].re) : z[point];
    if (how.form == POINTS_AS_KALDI) {
        cvec centred = subtract(x, (cvec){how.mean, how.mean});
        x = (cvec){centred.re - how.emphasis * *before, centred.im - how.emphasis * centred.re};
        *before = centred.im;
    }
    return (cvec){rounded(x.re * how.window[2 * point]), rounded(x.im * how.window[2 * point + 1])};
}

/* An FFT of odd size takes each sample as a point of its own. */
INLINE void window_alone(const spectrogram *gram, windowing how, cvec *z) {
    vec *x = (vec *)z, before = sample_before(how, z, 0);
    int64_t length = gram->win_length, n_fft = gram->n_fft;
    for (int64_t point = 0; 2 * point < length; point++)
        z[point] = take_point(how, z, point, &before);
    for (int64_t j = length; j < n_fft; j++)
        x[j] = splat(0);
    for (int64_t j = n_fft % 2 ? n_fft - 1 : -1; j >= 0; j--)
        z[j] = (cvec){x[j], splat(0)};
}

/* This saves storing the windowed points and the zeros after them. */
INLINE void window_in_first_pass(const frame_plan *plan, windowing how, cvec *z, int radix) {
    int64_t points = plan->gram->win_length / 2, stride = plan->fft.passes->stride;
    const float *twiddles = plan->fft.passes->twiddles;
    if (!twiddles)
        __builtin_unreachable();
    vec before[8];
    UNROLL
    for (int q = 0; q < radix; q++)
        before[q] = sample_before(how, z, q * stride < points ? q * stride : 0);
    for (int64_t j = 0; j < stride; j++, twiddles += 2L * (radix - 1)) {
        cvec x[8];
        UNROLL
        for (int q = 0; q < radix; q++)
            x[q] = j + q * stride < points ? take_point(how, z, j + q * stride, &before[q])
                                           : (cvec){{0}, {0}};
        butterfly_into(z + j, stride, radix, x, twiddles);
    }
}

INLINE int window_frames_as(const frame_plan *plan, frame_samples samples, cvec *z,
                            point_form form) {
    const spectrogram *gram = plan->gram;
    windowing how = gather(plan, samples, z, form);
    bool can_join = gram->n_fft % 2 == 0 && gram->win_length % 2 == 0 && plan->fft.pass_count > 1;
    switch (can_join ? plan->fft.passes->radix : 0) { /* those of the usual sizes */
    case 4: window_in_first_pass(plan, how, z, 4); return 1;
    case 5: window_in_first_pass(plan, how, z, 5); return 1;
    case 8: window_in_first_pass(plan, how, z, 8); return 1;
    default: window_alone(gram, how, z); return 0;
    }
}

/* Tells how many passes of the FFT it has made. */
static int window_frames(const frame_plan *plan, frame_samples samples, cvec *z) {
    if (plan->gram->per_frame)
        return window_frames_as(plan, samples, z, POINTS_AS_KALDI);
    return samples.are_int16 ? window_frames_as(plan, samples, z, POINTS_PACKED)
                             : window_frames_as(plan, samples, z, POINTS_PLAIN);
}
