// Loading and launching kernels, in a way that the emulator can follow.
#pragma once

#include <cstdint>
#include <cuda_runtime.h>

#include "base/size.h"
#include "cuda_try.h"

#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name)                                                                 \
    extern __shared__ uint4 name##_storage[];                                                      \
    type *name = reinterpret_cast<type *>(name##_storage)
#endif

// Up to CUDA 12.5, cudaLaunchKernel has no overload that takes a pointer to a function.
#ifndef KERNEL_HANDLE
#define KERNEL_HANDLE(kernel) reinterpret_cast<const void *>(kernel)
#endif

constexpr int WARP = 32;

inline unsigned blocks_for(int64_t items, int64_t per_block) {
    return static_cast<unsigned>((items + per_block - 1) / per_block);
}

// One that is too large must be refused by the launch, and not wrap around to one that is taken.
inline unsigned grid_of(int64_t rows, int64_t blocks_per_row) {
    return static_cast<unsigned>(size_min(size_mul(rows, blocks_per_row), UINT32_MAX));
}

template <class T>
struct exactly {
    using type = T;
};

// The arguments are converted to the kernel's parameter types before their addresses are taken.
template <class... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                   cudaStream_t stream, typename exactly<Parameters>::type... arguments) {
    if (grid.x == 0)
        return cudaSuccess;
    void *addresses[] = {&arguments...};
    return cudaLaunchKernel(KERNEL_HANDLE(kernel), grid, block, addresses, shared_bytes, stream);
}

template <class... Parameters>
cudaError_t load_kernel(void (*kernel)(Parameters...)) {
    cudaFuncAttributes unused;
    return cudaFuncGetAttributes(&unused, reinterpret_cast<const void *>(kernel));
}
