/* The FFT of a whole clip, of any length, by Bluestein's algorithm: with the chirp
 * w[n] = exp(-pi i n^2 / N), the magnitudes are those of x * w convolved with conj(w). */
#pragma once

#include "cpu/lanes/convolve.h"

/* A float would lose the phase: n^2 / 2N is as large as N / 2. */
INLINE cvec chirp(ivec index, double inverse) {
    /* The sign is squared away. Without it, GCC 12 crashes at -O0. */
    dvec wide = __builtin_convertvector(-index, dvec), turns = wide * wide * inverse;
    dvec whole = __builtin_convertvector(__builtin_convertvector(turns, ivec), dvec);
    return unit_root(__builtin_convertvector(turns - whole, vec));
}

/* Lags from -(N - 1) to N / 2 matter, and the negative ones wrap around. */
static void load_columns(const convolution *job, const float *samples, int count, int column) {
    int points = job->rows * job->columns;
    double inverse = 0.5 / count;
    for (int row = 0; row < job->rows; row++) {
        int at = row * job->columns + column;
        ivec index = at + lane_numbers(), ahead = index <= count / 2;
        cvec w = {{0}, {0}};
        job->first[row] = w;
        if (at < count) {
            vec x = pick(index < count, load(samples + at), splat(0));
            w = chirp(index, inverse);
            job->first[row] = (cvec){x * w.re, x * w.im};
        }
        ivec lag = (ahead & index) | (~ahead & (points - index));
        if (at + LANES - 1 > count / 2)
            w = chirp(lag & (lag < count), inverse);
        job->second[row] = conjugate(w);
    }
}

static void make_spectrum(long_fft plan, float *values, int count, void *work) {
    convolution job = convolution_start(plan, work);
    for (int column = 0; column < job.columns; column += LANES) {
        load_columns(&job, values, count, column);
        transform_columns(&job, column, true);
    }
    convolve_bands(&job, true);
    for (int column = 0; column < job.columns; column += LANES) {
        finish_columns(&job, column);
        for (int row = 0, at = column; at <= count / 2; row++, at += job.columns)
            store(values + at, square_root(power_of(job.first[job.down->places[row]])));
    }
}
