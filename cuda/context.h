/* One device and its streams, and the bracket that goes around every use of them. */
#pragma once

#include "backend/table.h"
#include "base/error.h"
#include "cuda_try.h"

struct backend_context {
    int device;
    void *primary; /* the device's driver context, once it is known */
    /* Separate, so that one batch is copied while another is padded. */
    cudaStream_t copies, kernels, reads;
    struct {
        int (*get_current)(void **driver_context);
        int (*set_current)(void *driver_context);
    } driver;
};

/* What the thread had before it entered. */
typedef struct {
    void *driver_context;
    enum cudaStreamCaptureMode capture_mode;
    bool saved_context, saved_mode;
} visit;

/* Makes the device current, and keeps our calls from breaking a graph capture of the trainer's.
 * Call context_leave afterwards, even after a failure. */
cudaError_t context_enter(const backend_context *context, visit *visit);
/* Restores the thread, and turns `result` into a status with the message "cannot `action`". */
collate_status context_leave(const backend_context *context, const visit *visit, cudaError_t result,
                             const char *action, collate_error *error);

/* Runs `call`, an expression that gives a cudaError_t, inside the bracket, and returns. */
#define RETURN_ON_DEVICE(context, call, action, error)                                             \
    do {                                                                                           \
        visit this_visit;                                                                          \
        cudaError_t entered = context_enter(context, &this_visit);                                 \
        return context_leave(context, &this_visit, entered != cudaSuccess ? entered : (call),      \
                             action, error);                                                       \
    } while (0)

/* Waiting threads sleep rather than spin, since the workers need the cores. */
static inline cudaError_t create_event(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDisableTiming | cudaEventBlockingSync);
}

cudaError_t create_stream(cudaStream_t *stream);

collate_status context_count_devices(int *count, collate_error *error);
collate_status context_open(int device, backend_context **context, collate_error *error);
void context_adopt_thread(backend_context *context);
void context_close(backend_context *context);
