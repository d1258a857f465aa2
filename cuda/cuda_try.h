/* Passing a CUDA error on to the caller. */
#pragma once

#include <cuda_runtime_api.h>

enum { FFT_ERROR_BASE = 20000 }; /* plus a cufftResult, it travels as a cudaError_t */

#define CUDA_TRY(call)                                                                             \
    do {                                                                                           \
        cudaError_t tried = (call);                                                                \
        if (tried != cudaSuccess)                                                                  \
            return tried;                                                                          \
    } while (0)
