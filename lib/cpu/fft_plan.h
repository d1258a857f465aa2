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
