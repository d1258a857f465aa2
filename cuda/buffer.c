#include "buffer.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_CONSUMERS = 16 };

typedef struct {
    cudaStream_t stream;
    uint64_t thread; /* matters for cudaStreamPerThread, which is another stream on each */
    cudaEvent_t finished;
    bool recorded;
} consumer;

struct backend_fence {
    cudaEvent_t written;
    int consumer_count;
    consumer consumers[MOST_CONSUMERS]; /* their events are made on first need, and then kept */
};

static cudaError_t allocate(int64_t bytes, void **memory, backend_fence *fence) {
    CUDA_TRY(create_event(&fence->written));
    CUDA_TRY(create_event(&fence->consumers[0].finished));
    return cudaMalloc(memory, (size_t)bytes);
}

collate_status device_buffer_create(backend_context *context, int64_t bytes, void **memory,
                                    backend_fence **fence, collate_error *error) {
    *memory = NULL;
    *fence = calloc(1, sizeof **fence);
    if (!*fence)
        return FAIL_MEMORY(error);
    visit visit;
    cudaError_t result = context_enter(context, &visit);
    if (result == cudaSuccess)
        result = allocate(bytes, memory, *fence);
    collate_status status = context_leave(context, &visit, result, "allocate a batch", error);
    if (status != COLLATE_OK)
        device_buffer_destroy(context, NULL, bytes, *fence);
    return status;
}

/* Errors go unreported: they mean that the device is lost, or that the process is ending. */
void device_buffer_destroy(backend_context *context, void *memory, int64_t bytes,
                           backend_fence *fence) {
    (void)bytes;
    visit visit;
    context_enter(context, &visit);
    for (int i = 0; i < MOST_CONSUMERS && fence->consumers[i].finished; i++) {
        cudaEventSynchronize(fence->consumers[i].finished);
        cudaEventDestroy(fence->consumers[i].finished);
    }
    if (fence->written) {
        cudaEventSynchronize(fence->written);
        cudaEventDestroy(fence->written);
    }
    if (memory)
        cudaFree(memory);
    context_leave(context, &visit, cudaSuccess, NULL, NULL);
    free(fence);
}

static cudaError_t download(cudaStream_t stream, const backend_fence *fence, void *into,
                            const void *memory, int64_t bytes) {
    CUDA_TRY(cudaEventSynchronize(fence->written));
    CUDA_TRY(cudaMemcpyAsync(into, memory, (size_t)bytes, cudaMemcpyDeviceToHost, stream));
    return cudaStreamSynchronize(stream);
}

collate_status device_buffer_read(backend_context *context, backend_fence *fence, void *into,
                                  const void *memory, int64_t bytes, collate_error *error) {
    RETURN_ON_DEVICE(context, download(context->reads, fence, into, memory, bytes), "read a tensor",
                     error);
}

static cudaError_t measure_free(int64_t *bytes) {
    size_t free_bytes, total;
    CUDA_TRY(cudaMemGetInfo(&free_bytes, &total));
    *bytes = (int64_t)free_bytes;
    return cudaSuccess;
}

collate_status device_free_bytes(backend_context *context, int64_t *bytes, collate_error *error) {
    RETURN_ON_DEVICE(context, measure_free(bytes), "find the free memory", error);
}

/* Unlike a pthread_t, it is never given to a later thread. */
static uint64_t this_thread(void) {
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t number;
    if (number == 0)
        number = ++threads;
    return number;
}

static bool is_reachable(const consumer *consumer) {
    return consumer->stream != cudaStreamPerThread || consumer->thread == this_thread();
}

static void note_consumer(backend_fence *fence, cudaStream_t stream) {
    consumer *added = &fence->consumers[fence->consumer_count++];
    *added = (consumer){stream, this_thread(), added->finished, false};
}

static cudaError_t add_consumer(backend_fence *fence, cudaStream_t stream) {
    consumer *added = &fence->consumers[fence->consumer_count];
    if (!added->finished)
        CUDA_TRY(create_event(&added->finished));
    enum cudaStreamCaptureStatus capture;
    CUDA_TRY(cudaStreamIsCapturing(stream, &capture));
    if (capture == cudaStreamCaptureStatusNone) {
        /* A stream of another device would take the wait, and then fail at every release. */
        CUDA_TRY(cudaEventRecord(added->finished, stream));
        CUDA_TRY(cudaStreamWaitEvent(stream, fence->written, 0));
    } else { /* it may not wait for work outside its graph */
        CUDA_TRY(cudaEventSynchronize(fence->written));
    }
    note_consumer(fence, stream);
    return cudaSuccess;
}

collate_status fence_use(backend_context *context, backend_fence *fence, collate_stream stream,
                         bool has_waited, collate_error *error) {
    cudaStream_t named = stream ? stream : cudaStreamLegacy;
    for (int i = 0; i < fence->consumer_count; i++)
        if (fence->consumers[i].stream == named && is_reachable(&fence->consumers[i]))
            return COLLATE_OK;
    if (fence->consumer_count == MOST_CONSUMERS)
        return FAIL(error, COLLATE_ERROR_STATE, "a tensor can be used on at most %d streams",
                    MOST_CONSUMERS);
    if (has_waited && fence->consumers[fence->consumer_count].finished) {
        note_consumer(fence, named);
        return COLLATE_OK;
    }
    RETURN_ON_DEVICE(context, add_consumer(fence, named), "make the stream wait for the batch",
                     error);
}

static bool is_running(cudaStream_t stream) {
    enum cudaStreamCaptureStatus capture;
    return cudaStreamIsCapturing(stream, &capture) == cudaSuccess &&
           capture == cudaStreamCaptureStatusNone;
}

/* An event recorded during a capture would belong to the graph and mark nothing, and another
 * thread can begin one at any moment. The legacy stream comes after every per-thread stream. */
static bool record_end(consumer *consumer) {
    cudaStream_t stream = is_reachable(consumer) ? consumer->stream : cudaStreamLegacy;
    if (!consumer->recorded)
        consumer->recorded = is_running(stream) &&
                             cudaEventRecord(consumer->finished, stream) == cudaSuccess &&
                             is_running(stream);
    return consumer->recorded;
}

bool fence_release(backend_context *context, backend_fence *fence) {
    if (fence->consumer_count == 0)
        return true;
    visit visit;
    bool entered = context_enter(context, &visit) == cudaSuccess, released = entered;
    for (int i = 0; entered && i < fence->consumer_count; i++)
        released &= record_end(&fence->consumers[i]);
    context_leave(context, &visit, cudaSuccess, NULL, NULL);
    return released;
}

cudaError_t fence_begin_write(backend_fence *fence, cudaStream_t stream) {
    for (int i = 0; i < fence->consumer_count; i++)
        CUDA_TRY(cudaStreamWaitEvent(stream, fence->consumers[i].finished, 0));
    fence->consumer_count = 0;
    return cudaSuccess;
}

cudaError_t fence_end_write(backend_fence *fence, cudaStream_t stream) {
    return cudaEventRecord(fence->written, stream);
}
