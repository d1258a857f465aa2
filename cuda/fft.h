/* A few cuFFT plans that share one work area and one stream. All of them are complex and in place:
 * for real input cuFFT would make a pass of its own, which our kernels do on their way. */
#pragma once

#include "context.h"

enum { MOST_FFT_PLANS = 20 };

typedef struct {
    int points, batch;
    int handle;
} fft_plan;

typedef struct {
    fft_plan plans[MOST_FFT_PLANS];
    int count;
    size_t work_bytes;
    void *work;
} fft_set;

/* Call this before the others, which are for inside context_enter. All zeros is an empty set. */
collate_status fft_load(collate_error *error);

cudaError_t fft_add(fft_set *set, int points, int batch);
/* Queues each plan once on `values`, since cuFFT loads its kernels when they first run. */
cudaError_t fft_start(fft_set *set, void *values, cudaStream_t stream);
void fft_free(fft_set *set);

cudaError_t fft_forward(const fft_plan *plan, void *values);
