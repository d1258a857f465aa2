#include "context.h"

#include <stdlib.h>

#include "decode.h"
#include "library.h"
#include "pad.h"

static _Thread_local const backend_context *adopted_by;

/* The runtime cannot say that a thread has no device, and restoring the 0 that it gives instead
 * would create a context on device 0. So the driver's context is saved and restored. */
cudaError_t context_enter(const backend_context *context, visit *self) {
    *self = (visit){.capture_mode = cudaStreamCaptureModeRelaxed};
    if (adopted_by == context)
        return cudaSuccess;
    bool is_known = context->driver.get_current(&self->driver_context) == 0;
    if (!is_known || !context->primary || self->driver_context != context->primary) {
        self->saved_context = is_known;
        CUDA_TRY(cudaSetDevice(context->device));
    }
    CUDA_TRY(cudaThreadExchangeStreamCaptureMode(&self->capture_mode));
    self->saved_mode = true;
    return cudaSuccess;
}

/* It enters, and never leaves. After a failure, each call enters for itself and reports it. */
void context_adopt_thread(backend_context *context) {
    visit unused;
    if (context_enter(context, &unused) == cudaSuccess)
        adopted_by = context;
}

collate_status context_leave(const backend_context *context, const visit *visit, cudaError_t result,
                             const char *action, collate_error *error) {
    enum cudaStreamCaptureMode mode = visit->capture_mode;
    if (visit->saved_mode)
        cudaThreadExchangeStreamCaptureMode(&mode);
    if (visit->saved_context)
        context->driver.set_current(visit->driver_context);
    if (result == cudaSuccess)
        return COLLATE_OK;
    if ((int)result > FFT_ERROR_BASE)
        return FAIL(error, COLLATE_ERROR_DEVICE, "cuda:%d: cannot %s: cuFFT gave error %d",
                    context->device, action, (int)result - FFT_ERROR_BASE);
    collate_status status =
        result == cudaErrorMemoryAllocation ? COLLATE_ERROR_MEMORY : COLLATE_ERROR_DEVICE;
    return FAIL(error, status, "cuda:%d: cannot %s: %s", context->device, action,
                cudaGetErrorString(result));
}

collate_status context_count_devices(int *count, collate_error *error) {
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess)
        return COLLATE_OK;
    *count = 0;
    /* A missing driver and an old one give the same error, but only the old one has a version. */
    int driver = 0;
    if (result == cudaErrorNoDevice)
        return COLLATE_OK;
    if (result == cudaErrorStubLibrary ||
        (result == cudaErrorInsufficientDriver &&
         (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0))) {
        *count = BACKEND_NO_DRIVER;
        return COLLATE_OK;
    }
    if (result == cudaErrorInsufficientDriver)
        return FAIL(error, COLLATE_ERROR_DEVICE,
                    "the NVIDIA driver is for CUDA %d, but libcollate was built with CUDA %d. %s",
                    driver / 1000, CUDART_VERSION / 1000,
                    driver < 12000 ? "Upgrade the driver: every build needs 525 or later"
                                   : "Upgrade the driver, or build libcollate again with CUDA_HOME "
                                     "set to a CUDA 12 toolkit");
    return FAIL(error, COLLATE_ERROR_DEVICE, "cannot start CUDA: %s", cudaGetErrorString(result));
}

/* Our kernels are short and the next step waits for them, so they go before the trainer's. */
cudaError_t create_stream(cudaStream_t *stream) {
    int lowest, highest;
    CUDA_TRY(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    return cudaStreamCreateWithPriority(stream, cudaStreamNonBlocking, highest);
}

static cudaError_t create_streams(backend_context *context) {
    CUDA_TRY(create_stream(&context->copies));
    CUDA_TRY(create_stream(&context->kernels));
    CUDA_TRY(create_stream(&context->reads));
    if (context->driver.get_current(&context->primary) != 0)
        context->primary = NULL;
    CUDA_TRY(decode_load());
    return pad_load();
}

static collate_status start(backend_context *context, collate_error *error) {
    static const char *const files[] = {"libcuda.so.1", NULL};
    static const char *const symbols[] = {"cuCtxGetCurrent", "cuCtxSetCurrent", NULL};
    TRY(library_load(&(library_spec){"the NVIDIA driver", NULL, files, symbols}, &context->driver,
                     error));
    RETURN_ON_DEVICE(context, create_streams(context), "use the device", error);
}

collate_status context_open(int device, backend_context **out, collate_error *error) {
    backend_context *context = calloc(1, sizeof *context);
    if (!context)
        return FAIL_MEMORY(error);
    context->device = device;
    collate_status status = start(context, error);
    if (status == COLLATE_OK)
        *out = context;
    else
        context_close(context);
    return status;
}

void context_close(backend_context *context) {
    if (context->copies) {
        visit visit;
        context_enter(context, &visit);
        cudaStreamDestroy(context->copies);
        if (context->kernels)
            cudaStreamDestroy(context->kernels);
        if (context->reads)
            cudaStreamDestroy(context->reads);
        context_leave(context, &visit, cudaSuccess, NULL, NULL);
    }
    free(context);
}
