/* Circular convolution by long FFTs, which are done on a matrix: down the columns, a twiddle, and
 * along the rows. Nothing needs the bins in order, so between the two directions the matrix lies in
 * bands of LANES rows, with a row in each lane. */
#pragma once

#include "cpu/lanes/fft.h"

typedef struct {
    const fft_plan *down, *along;
    int rows, columns;
    int64_t band;          /* cvecs from one band to the next; odd, to spread over the cache */
    cvec *signal, *filter; /* the two matrices */
    cvec *first, *second;  /* each holds a row or a column */
} convolution;

static convolution convolution_start(long_fft plan, void *work) {
    convolution job = {plan.down,        plan.along,           plan.down->size,
                       plan.along->size, plan.along->size + 1, .signal = work};
    int bands = job.rows / LANES;
    job.filter = job.signal + bands * job.band;
    job.first = job.filter + bands * job.band;
    job.second = job.first + job.rows + job.columns;
    return job;
}

INLINE cvec twiddle(const convolution *job, int row, int column) {
    float step = (float)row / ((float)job->rows * (float)job->columns);
    return unit_root(__builtin_convertvector(column + lane_numbers(), vec) * step);
}

INLINE void transpose_complex(const cvec *square, cvec *into) {
    transpose((const float *)&square->re, 2L * LANES, (float *)&into->re, 2L * LANES);
    transpose((const float *)&square->im, 2L * LANES, (float *)&into->im, 2L * LANES);
}

/* From the signal's columns in `first`, and any filter's in `second`, into their matrices. */
INLINE void transform_columns(const convolution *job, int column, bool has_filter) {
    fft(job->down, job->first);
    if (has_filter)
        fft(job->down, job->second);
    for (int row = 0; row < job->rows; row += LANES) {
        cvec signal[LANES], filter[LANES];
        for (int i = 0; i < LANES; i++) {
            cvec w = twiddle(job, row + i, column);
            signal[i] = multiply(job->first[job->down->places[row + i]], w);
            if (has_filter)
                filter[i] = multiply(job->second[job->down->places[row + i]], w);
        }
        transpose_complex(signal, job->signal + row / LANES * job->band + column);
        if (has_filter)
            transpose_complex(filter, job->filter + row / LANES * job->band + column);
    }
}

/* The inverse FFT is the conjugate of the conjugate's forward one. */
static void convolve_bands(const convolution *job, bool has_filter) {
    const int32_t *places = job->along->places;
    float factor = 1 / ((float)job->rows * (float)job->columns);
    for (int band = 0; band < job->rows / LANES; band++) {
        cvec *signal = job->signal + band * job->band, *filter = job->filter + band * job->band;
        fft(job->along, signal);
        if (has_filter)
            fft(job->along, filter);
        for (int k = 0; k < job->columns; k++)
            job->first[k] =
                scale(conjugate(multiply(signal[places[k]], filter[places[k]])), factor);
        fft(job->along, job->first);
        for (int k = 0; k < job->columns; k++)
            signal[k] = job->first[places[k]];
    }
}

/* Leaves the conjugate of the result's row r at first[down->places[r]]. */
INLINE void finish_columns(const convolution *job, int column) {
    for (int row = 0; row < job->rows; row += LANES)
        transpose_complex(job->signal + row / LANES * job->band + column, job->first + row);
    for (int row = 0; row < job->rows; row++)
        job->first[row] = multiply(job->first[row], twiddle(job, row, column));
    fft(job->down, job->first);
}

/* The response is real, so the real and the imaginary part each carry a signal. */
static void convolve(long_fft plan, const float *response, float *first, float *second,
                     void *work) {
    convolution job = convolution_start(plan, work);
    for (int column = 0; column < job.columns; column += LANES) {
        for (int row = 0, at = column; row < job.rows; row++, at += job.columns) {
            job.first[row] = (cvec){load(first + at), load(second + at)};
            if (response)
                job.second[row] = (cvec){load(response + at), splat(0)};
        }
        transform_columns(&job, column, response);
    }
    convolve_bands(&job, response);
    for (int column = 0; column < job.columns; column += LANES) {
        finish_columns(&job, column);
        for (int row = 0, at = column; row < job.rows; row++, at += job.columns) {
            cvec value = job.first[job.down->places[row]];
            store(first + at, value.re);
            store(second + at, -value.im);
        }
    }
}
