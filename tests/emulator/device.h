// What emulated kernels call into. shim.h gives it CUDA's names.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <vector>

// Plain globals, since the emulator runs one thread of one kernel at a time.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

cudaError_t launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                   const std::vector<const void *> &pointers, std::function<void()> thread);

// False after a fault, which then sticks to the device as a real one does.
bool check_access(const void *address, size_t bytes, bool is_store);
void *shared_memory();
void sync_block();
void sync_warp();
uint64_t exchange(uint64_t value, unsigned lane);

} // namespace emulator
