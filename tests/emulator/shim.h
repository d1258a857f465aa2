// Included ahead of a .cu file, so that g++ compiles it unchanged.
#pragma once

#include <cmath>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "device.h"

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define KERNEL_HANDLE(kernel) kernel
#define DYNAMIC_SHARED(type, name) type *name = static_cast<type *>(emulator::shared_memory())

template <class T>
T __ldg(const T *address) {
    return emulator::check_access(address, sizeof(T), false) ? *address : T{};
}

template <class T>
T __ldcg(const T *address) {
    return __ldg(address);
}

template <class T>
void __stwb(T *address, T value) {
    if (emulator::check_access(address, sizeof(T), true))
        *address = value;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (shift & 31));
}

inline int __clz(int value) {
    return value ? __builtin_clz(static_cast<unsigned>(value)) : 32;
}

inline int __popc(unsigned value) {
    return __builtin_popcount(value);
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t bytes = uint64_t{high} << 32 | low;
    uint32_t chosen = 0;
    for (int i = 0; i < 4; i++)
        chosen |= static_cast<uint32_t>(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return chosen;
}

inline void sincospif(float half_turns, float *sine, float *cosine) {
    *sine = static_cast<float>(std::sin(M_PI * half_turns));
    *cosine = static_cast<float>(std::cos(M_PI * half_turns));
}

inline void __syncthreads() {
    emulator::sync_block();
}

inline void __syncwarp() {
    emulator::sync_warp();
}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, unsigned lane) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = emulator::exchange(bits, lane % 32);
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
    return __shfl_sync(mask, value, (threadIdx.x + blockDim.x * threadIdx.y) ^ unsigned(lanes));
}

namespace emulator {

template <class T>
const void *as_pointer(const T &argument) {
    if constexpr (std::is_pointer_v<T>)
        return argument;
    else
        return nullptr;
}

template <class... Parameters, size_t... I>
cudaError_t launch_typed(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **addresses,
                         size_t shared_bytes, cudaStream_t stream, std::index_sequence<I...>) {
    std::tuple<Parameters...> arguments{*static_cast<Parameters *>(addresses[I])...};
    return launch(grid, block, shared_bytes, stream, {as_pointer(std::get<I>(arguments))...},
                  [=] { std::apply(kernel, arguments); });
}

} // namespace emulator

// More specific than the toolkit's overload, and so chosen over it: this one knows the types.
template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **addresses,
                             size_t shared_bytes, cudaStream_t stream) {
    return emulator::launch_typed(kernel, grid, block, addresses, shared_bytes, stream,
                                  std::index_sequence_for<Parameters...>{});
}
