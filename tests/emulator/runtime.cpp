// Devices, errors, injected failures and launches.
#include <cstdlib>

#include "state.h"

namespace emulator {

emulator_counts counts;
cudaError_t fault = cudaSuccess;

namespace {

std::mutex lock;
int64_t failing_call = 0;
thread_local int thread_device = -1;
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

int device_count() {
    const char *count = std::getenv("COLLATE_EMULATOR_DEVICES");
    return count ? static_cast<int>(std::strtol(count, nullptr, 10)) : 4;
}

} // namespace

call::call(kind what) : guard(lock) {
    counts.all_calls++;
    if (what == kind::cleanup)
        return;
    if (++counts.calls == failing_call)
        result = cudaErrorUnknown;
    else if (fault != cudaSuccess)
        result = fault;
    else if (what == kind::stalling && thread_mode != cudaStreamCaptureModeRelaxed &&
             break_captures())
        result = cudaErrorStreamCaptureUnsupported;
}

int current_device() {
    thread_device = thread_device < 0 ? 0 : thread_device;
    counts.devices_with_context |= 1u << thread_device;
    return thread_device;
}

cudaError_t launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                   const std::vector<const void *> &pointers, std::function<void()> thread) {
    ENTER(plain);
    uint64_t threads = uint64_t{block.x} * block.y * block.z;
    if (threads == 0 || threads > 1024 || grid.x == 0 || grid.x > INT32_MAX || grid.y == 0 ||
        grid.y > 65535 || grid.z == 0 || grid.z > 65535 || shared_bytes > 48 << 10)
        return cudaErrorInvalidConfiguration;
    for (const void *pointer : pointers) {
        const region *found = find_region(pointer, 0);
        if (pointer && (!found || (found->device >= 0 && found->device != current_device())))
            return cudaErrorInvalidDevicePointer;
    }
    return enqueue(
        stream,
        [=, thread = std::move(thread)] {
            run_grid(grid, block, shared_bytes, thread);
            if (fault == cudaSuccess && !guards_are_whole())
                fault = cudaErrorIllegalAddress;
        },
        true);
}

} // namespace emulator

using namespace emulator;

emulator_counts emulator_count() {
    std::lock_guard<std::mutex> locked(lock);
    return counts;
}

void emulator_fail_call(int64_t nth) {
    call locked(kind::cleanup);
    failing_call = nth > 0 ? counts.calls + nth : 0;
}

int emulator_thread_device() {
    return thread_device;
}

cudaError_t cudaGetDeviceCount(int *count) {
    ENTER(plain);
    if (device_count() == 0)
        return cudaErrorInsufficientDriver;
    *count = device_count();
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = device_count() == 0 ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    ENTER(plain);
    if (device < 0 || device >= device_count())
        return cudaErrorInvalidDevice;
    thread_device = device;
    current_device();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    *device = thread_device < 0 ? 0 : thread_device;
    return cudaSuccess;
}

// A driver context is its device's number plus one.
extern "C" int cuCtxGetCurrent(void **context) {
    call counted(kind::cleanup);
    *context = reinterpret_cast<void *>(intptr_t{thread_device} + 1);
    return 0;
}

extern "C" int cuCtxSetCurrent(void *context) {
    call counted(kind::cleanup);
    thread_device = static_cast<int>(reinterpret_cast<intptr_t>(context) - 1);
    return 0;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    ENTER(cleanup);
    current_device();
    std::swap(*mode, thread_mode);
    return cudaSuccess;
}

// The cache is small, so that small batches need several chunks.
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device) {
    ENTER(plain);
    if (device < 0 || device >= device_count())
        return cudaErrorInvalidDevice;
    *value = 1 << 20;
    return attr == cudaDevAttrL2CacheSize ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void * /*func*/) {
    ENTER(plain);
    current_device();
    *attr = {};
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorUnknown: return "a failure that the emulator was told to make";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorIllegalAddress: return "a kernel went out of bounds";
    case cudaErrorMisalignedAddress: return "a kernel used a misaligned address";
    case cudaErrorInvalidDevicePointer:
        return "a kernel was given memory of the host or another device";
    case cudaErrorInvalidResourceHandle: return "a stream or event is of another device";
    default: return "a call that the emulator refused";
    }
}
