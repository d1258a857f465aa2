/* The emulator must catch each planted bug, and pass the same code without it. */
#include <math.h>
#include <signal.h>

#include "emulator.h"
#include "harness/harness.h"
#include "planted.h"

#define CUDA(call) cr_assert_eq(call, cudaSuccess, "%s", #call)

enum { COUNT = 64, BYTES = COUNT * sizeof(float) };

static float *pinned, *device, result[COUNT];
static cudaStream_t copies, kernels;
static cudaEvent_t copied;

static void start_upload(void) {
    CUDA(cudaHostAlloc((void **)&pinned, BYTES, 0));
    CUDA(cudaMalloc((void **)&device, BYTES));
    CUDA(cudaStreamCreateWithFlags(&copies, cudaStreamNonBlocking));
    CUDA(cudaStreamCreateWithFlags(&kernels, cudaStreamNonBlocking));
    CUDA(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
    for (int i = 0; i < COUNT; i++)
        pinned[i] = (float)i;
    CUDA(cudaMemcpyAsync(device, pinned, BYTES, cudaMemcpyHostToDevice, copies));
    CUDA(cudaEventRecord(copied, copies));
}

static cudaError_t run(planted_bug bug, bool wait) {
    if (wait)
        CUDA(cudaStreamWaitEvent(kernels, copied, 0));
    CUDA(planted_launch(bug, device, kernels));
    return cudaMemcpyAsync(result, device, BYTES, cudaMemcpyDeviceToHost, kernels);
}

static int count_reversed(void) {
    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += result[i] == (float)(COUNT - 1 - i);
    return right;
}

TestSuite(emulator, .init = start_upload);

Test(emulator, passes_right_code) {
    while (cudaEventQuery(copied) == cudaErrorNotReady)
        continue;
    memset(pinned, 0, BYTES);
    CUDA(run(PLANTED_NOTHING, true));
    cr_assert_eq(count_reversed(), COUNT);
}

Test(emulator, shuffles_within_each_warp) {
    CUDA(run(PLANTED_NOTHING_SHUFFLING, true));
    cr_assert(result[0] == 496 && result[31] == 496 && result[32] == 1520 && result[63] == 1520);
}

Test(emulator, catches_an_out_of_bounds_write) {
    cr_assert_eq(run(PLANTED_OUT_OF_BOUNDS, true), cudaErrorIllegalAddress);
}

Test(emulator, catches_a_misaligned_load) {
    cr_assert_eq(run(PLANTED_MISALIGNED_LOAD, true), cudaErrorMisalignedAddress);
}

Test(emulator, catches_a_missing_event_wait) {
    CUDA(run(PLANTED_NOTHING, false));
    cr_assert(count_reversed() == 0 && isnan(result[0]));
}

Test(emulator, catches_an_early_slot_reuse) {
    memset(pinned, 0xff, BYTES);
    CUDA(run(PLANTED_NOTHING, true));
    cr_assert_eq(count_reversed(), 0);
}

Test(emulator, catches_a_missing_barrier) {
    CUDA(run(PLANTED_MISSING_BARRIER, true));
    cr_assert_lt(count_reversed(), COUNT);
}

Test(emulator, catches_a_host_pointer_and_another_devices_stream) {
    cr_assert_eq(planted_launch(PLANTED_NOTHING, result, kernels), cudaErrorInvalidDevicePointer);
    CUDA(cudaSetDevice(1));
    cr_assert_eq(planted_launch(PLANTED_NOTHING, pinned, kernels), cudaErrorInvalidResourceHandle);
}

Test(emulator, catches_an_unsafe_call_during_a_capture) {
    cudaGraph_t graph;
    CUDA(cudaStreamBeginCapture(kernels, cudaStreamCaptureModeGlobal));
    cr_assert_neq(cudaEventSynchronize(copied), cudaSuccess);
    cr_assert_eq(cudaStreamEndCapture(kernels, &graph), cudaErrorStreamCaptureInvalidated);
}

Test(emulator, closes_device_memory_to_the_host, .signal = SIGSEGV) {
    signal(SIGSEGV, SIG_DFL); /* rather than a sanitizer's handler */
    result[0] = *(volatile float *)device;
}
