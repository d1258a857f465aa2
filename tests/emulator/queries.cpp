// What a device and a pointer are, and other calls with nothing to emulate.
#include <cstdlib>
#include <cstring>

#include "state.h"

using namespace emulator;

// With CUDA_VISIBLE_DEVICES=N, device 0 is the machine's Nth, as when a launcher binds a task to
// it.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device) {
    ENTER(plain);
    const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
    long number = device + (visible ? std::strtol(visible, nullptr, 10) : 0);
    *prop = {};
    std::memcpy(prop->name, "emulated GPU", sizeof "emulated GPU");
    std::memcpy(prop->uuid.bytes, &number, sizeof number);
    prop->uuid.bytes[15] = 1;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr) {
    ENTER(plain);
    const region *found = find_region(ptr, 1);
    *attributes = {};
    attributes->device = found ? found->device : cudaInvalidDeviceId;
    attributes->type = !found              ? cudaMemoryTypeUnregistered
                       : found->device < 0 ? cudaMemoryTypeHost
                                           : cudaMemoryTypeDevice;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t /*graph*/) {
    return cudaSuccess;
}
