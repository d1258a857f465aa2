/* The FFT of a whole clip, of any length, by Bluestein's algorithm: with the chirp
 * w[n] = exp(-pi i n^2 / N), the magnitudes are those of x * w convolved with conj(w).
 *
 * The convolution's long FFTs are done on a matrix: down the columns, a twiddle, and along the
 * rows. Nothing needs the bins in order, so between the two directions the matrix lies in bands of
 * LANES rows, with a row in each lane. */
#pragma once

#include "cpu/lanes/fft.h"

typedef double dvec __attribute__((vector_size(8 * LANES)));

typedef struct {
    const fft_plan *down, *along;
    int rows, columns, count;
    int64_t band;          /* cvecs from one band to the next; odd, to spread over the cache */
    cvec *signal, *filter; /* the two matrices */
    cvec *first, *second;  /* each holds a row or a column */
} convolution;

/* A float would lose the phase: n^2 / 2N is as large as N / 2. */
INLINE cvec chirp(ivec index, double inverse) {
    /* The sign is squared away. Without it, GCC 12 crashes at -O0. */
    dvec wide = __builtin_convertvector(-index, dvec), turns = wide * wide * inverse;
    dvec whole = __builtin_convertvector(__builtin_convertvector(turns, ivec), dvec);
    return unit_root(__builtin_convertvector(turns - whole, vec));
}

INLINE cvec twiddle(const convolution *job, int row, int column) {
    float step = (float)row / ((float)job->rows * (float)job->columns);
    return unit_root(__builtin_convertvector(column + lane_numbers(), vec) * step);
}

INLINE void transpose_complex(const cvec *square, cvec *into) {
    transpose((const float *)&square->re, 2L * LANES, (float *)&into->re, 2L * LANES);
    transpose((const float *)&square->im, 2L * LANES, (float *)&into->im, 2L * LANES);
}

/* Lags from -(N - 1) to N / 2 matter, and the negative ones wrap around. */
static void load_columns(const convolution *job, const float *samples, int column) {
    int count = job->count, points = job->rows * job->columns;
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

static void transform_columns(const convolution *job, int column) {
    fft(job->down, job->first, NULL);
    fft(job->down, job->second, NULL);
    for (int row = 0; row < job->rows; row += LANES) {
        cvec signal[LANES], filter[LANES];
        for (int i = 0; i < LANES; i++) {
            cvec w = twiddle(job, row + i, column);
            signal[i] = multiply(job->first[job->down->places[row + i]], w);
            filter[i] = multiply(job->second[job->down->places[row + i]], w);
        }
        transpose_complex(signal, job->signal + row / LANES * job->band + column);
        transpose_complex(filter, job->filter + row / LANES * job->band + column);
    }
}

/* The inverse FFT is the forward one of the conjugate, as far as magnitudes go. */
static void convolve_band(const convolution *job, int band) {
    cvec *signal = job->signal + band * job->band, *filter = job->filter + band * job->band;
    const int32_t *places = job->along->places;
    fft(job->along, signal, NULL);
    fft(job->along, filter, NULL);
    float factor = 1 / ((float)job->rows * (float)job->columns);
    for (int k = 0; k < job->columns; k++)
        job->first[k] = scale(conjugate(multiply(signal[places[k]], filter[places[k]])), factor);
    fft(job->along, job->first, NULL);
    for (int k = 0; k < job->columns; k++)
        signal[k] = job->first[places[k]];
}

static void finish_columns(const convolution *job, float *magnitudes, int column) {
    for (int row = 0; row < job->rows; row += LANES)
        transpose_complex(job->signal + row / LANES * job->band + column, job->first + row);
    for (int row = 0; row < job->rows; row++)
        job->first[row] = multiply(job->first[row], twiddle(job, row, column));
    fft(job->down, job->first, NULL);
    for (int row = 0, at = column; at <= job->count / 2; row++, at += job->columns)
        store(magnitudes + at, square_root(power_of(job->first[job->down->places[row]])));
}

static void make_spectrum(const fft_plan *down, const fft_plan *along, float *values, int count,
                          void *work) {
    convolution job = {down,  along,           down->size,    along->size,
                       count, along->size + 1, .signal = work};
    int bands = job.rows / LANES;
    job.filter = job.signal + bands * job.band;
    job.first = job.filter + bands * job.band;
    job.second = job.first + job.rows + job.columns;
    for (int column = 0; column < job.columns; column += LANES) {
        load_columns(&job, values, column);
        transform_columns(&job, column);
    }
    for (int band = 0; band < bands; band++)
        convolve_band(&job, band);
    for (int column = 0; column < job.columns; column += LANES)
        finish_columns(&job, values, column);
}
