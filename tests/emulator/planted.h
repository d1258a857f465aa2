/* Kernels with planted bugs, to test the emulator itself. Each runs one block of 64 threads. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    PLANTED_NOTHING,          /* reverses 64 floats through shared memory */
    PLANTED_OUT_OF_BOUNDS,    /* the same, but stores one too far */
    PLANTED_MISALIGNED_LOAD,  /* the same, but also loads a float4 from an odd place */
    PLANTED_MISSING_BARRIER,  /* the same, without __syncthreads */
    PLANTED_NOTHING_SHUFFLING /* gives each thread its warp's sum */
} planted_bug;

cudaError_t planted_launch(planted_bug bug, float *values, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
