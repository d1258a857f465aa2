/* The tables of an in-place FFT that decimates in frequency. lanes/fft.h runs it. */
#pragma once

#include "base/error.h"

typedef struct {
    int radix;
    int stride; /* between the inputs of a butterfly */
    /* Pairs of real and imaginary parts: the radix's own roots, and [stride][radix - 1]. */
    const float *roots, *twiddles;
} fft_pass;

typedef struct {
    int size, pass_count, largest_radix;
    fft_pass passes[32];
    int32_t *places; /* where each bin ends up */
    float *tables;
} fft_plan;

/* Call fft_plan_free afterwards, even after a failure. */
collate_status fft_plan_make(fft_plan *plan, int size, collate_error *error);
void fft_plan_free(fft_plan *plan);
/* Writes exp(-2 pi i * turns) as two floats, and returns what follows them. */
float *fft_put_root(float *into, double turns);

/* A long FFT is done on a matrix, whose shape depends on the number of points alone. */
typedef struct {
    fft_plan *plans; /* by rising size */
    int count;
    int64_t most_points, work_bytes;
} long_ffts;

typedef struct {
    const fft_plan *down, *along;
} long_fft;

/* For up to that many points. Call long_ffts_free afterwards, even after a failure. */
collate_status long_ffts_make(long_ffts *all, int64_t points, collate_error *error);
void long_ffts_free(long_ffts *all);
/* The smallest that has that many points or more. */
long_fft long_ffts_choose(const long_ffts *all, int64_t points);
