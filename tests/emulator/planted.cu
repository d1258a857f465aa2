#include "planted.h"

#include "launch.cuh"

static __global__ void planted_kernel(planted_bug bug, float *values) {
    DYNAMIC_SHARED(float, shared);
    float value = __ldg(values + threadIdx.x);
    if (bug == PLANTED_NOTHING_SHUFFLING) {
        for (int lanes = 1; lanes < 32; lanes *= 2)
            value += __shfl_xor_sync(~0u, value, lanes);
        __stwb(values + threadIdx.x, value);
        return;
    }
    if (bug == PLANTED_MISALIGNED_LOAD)
        value += __ldg(reinterpret_cast<const float4 *>(values + 1)).x;
    shared[threadIdx.x] = value;
    if (bug != PLANTED_MISSING_BARRIER)
        __syncthreads();
    __stwb(values + threadIdx.x + (bug == PLANTED_OUT_OF_BOUNDS), shared[63 - threadIdx.x]);
}

cudaError_t planted_launch(planted_bug bug, float *values, cudaStream_t stream) {
    return launch(planted_kernel, dim3(1), dim3(64), 64 * sizeof(float), stream, bug, values);
}
