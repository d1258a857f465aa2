#include "stage.h"

#include <math.h>
#include <stdlib.h>

#include "base/machine.h"
#include "buffer.h"
#include "decode.h"
#include "instance.h"
#include "pad.h"

/* A copy this small takes less time than the calls that would put it on a stream of its own. */
enum { SMALL_COPY_BYTES = 16 << 10 };

struct backend_stage {
    void *pinned, *device;
    cudaEvent_t copied;   /* after it, `pinned` may be written again */
    cudaEvent_t consumed; /* after it, `device` may */
    /* Made on first need. One batch has too few frames to fill the device, so batches overlap. */
    cudaStream_t decodes;
    bool owes_consumed; /* the last job has left that event to whoever needs it */
    bool unsettled;     /* a submit failed part way, so the events do not cover all its work */
};

static cudaError_t allocate(backend_stage *stage, int64_t bytes) {
    CUDA_TRY(create_event(&stage->copied));
    CUDA_TRY(create_event(&stage->consumed));
    /* Not write-combined: workers read it back, to verify it. */
    CUDA_TRY(cudaHostAlloc(&stage->pinned, (size_t)bytes, cudaHostAllocDefault));
    return cudaMalloc(&stage->device, (size_t)bytes);
}

collate_status stage_create(backend_context *context, int64_t bytes, backend_stage **out,
                            char **host, collate_error *error) {
    backend_stage *stage = calloc(1, sizeof *stage);
    if (!stage)
        return FAIL_MEMORY(error);
    visit visit;
    cudaError_t result = context_enter(context, &visit);
    if (result == cudaSuccess)
        result = allocate(stage, bytes);
    collate_status status = context_leave(context, &visit, result, "allocate a pinned slot", error);
    if (status != COLLATE_OK) {
        stage_destroy(context, stage);
        return status;
    }
    *out = stage;
    *host = stage->pinned;
    return COLLATE_OK;
}

static cudaError_t wait_for_copy(const backend_context *context, backend_stage *stage) {
    if (stage->unsettled) {
        CUDA_TRY(cudaStreamSynchronize(context->copies));
        if (stage->decodes)
            CUDA_TRY(cudaStreamSynchronize(stage->decodes));
        CUDA_TRY(cudaStreamSynchronize(context->kernels));
        stage->unsettled = false;
    }
    return cudaEventSynchronize(stage->copied);
}

void stage_destroy(backend_context *context, backend_stage *stage) {
    visit visit;
    context_enter(context, &visit);
    if (stage->device) {
        wait_for_copy(context, stage);
        if (stage->owes_consumed)
            cudaStreamSynchronize(context->kernels);
        cudaEventSynchronize(stage->consumed);
        cudaFree(stage->device);
    }
    if (stage->decodes)
        cudaStreamDestroy(stage->decodes);
    if (stage->pinned)
        cudaFreeHost(stage->pinned);
    if (stage->consumed)
        cudaEventDestroy(stage->consumed);
    if (stage->copied)
        cudaEventDestroy(stage->copied);
    context_leave(context, &visit, cudaSuccess, NULL, NULL);
    free(stage);
}

collate_status stage_wait(backend_context *context, backend_stage *stage, collate_error *error) {
    RETURN_ON_DEVICE(context, wait_for_copy(context, stage), "finish a copy", error);
}

const char *stage_address(const backend_stage *stage) {
    return stage->device;
}

/* Not on `copies`, where it could wait behind a batch that waits for the trainer. */
static cudaError_t upload(const backend_context *context, backend_stage *stage, void *into,
                          int64_t bytes) {
    CUDA_TRY(cudaMemcpyAsync(into, stage->pinned, (size_t)bytes, cudaMemcpyHostToDevice,
                             context->reads));
    if (cudaEventRecord(stage->copied, context->reads) != cudaSuccess)
        return cudaStreamSynchronize(context->reads);
    return cudaEventSynchronize(stage->copied);
}

collate_status stage_upload(backend_context *context, backend_stage *stage, void *into,
                            int64_t bytes, collate_error *error) {
    RETURN_ON_DEVICE(context, upload(context, stage, into, bytes), "copy records", error);
}

static cudaError_t bring_in(backend_stage *stage, const backend_job *job, cudaStream_t stream) {
    CUDA_TRY(cudaMemcpyAsync(stage->device, stage->pinned, (size_t)job->stage_bytes,
                             cudaMemcpyHostToDevice, stream));
    if (job->decode.run_count > 0)
        CUDA_TRY(decode_launch(&job->decode, stage->pinned, stage->device, stream));
    return cudaEventRecord(stage->copied, stream);
}

/* Beside the kernels of other batches, but after those of the stage's last. */
static cudaError_t bring_aside(const backend_context *context, backend_stage *stage,
                               const backend_job *job) {
    if (job->decode.run_count > 0 && !stage->decodes)
        CUDA_TRY(create_stream(&stage->decodes));
    cudaStream_t stream = job->decode.run_count > 0 ? stage->decodes : context->copies;
    if (stage->owes_consumed)
        CUDA_TRY(cudaEventRecord(stage->consumed, context->kernels));
    CUDA_TRY(cudaStreamWaitEvent(stream, stage->consumed, 0));
    CUDA_TRY(bring_in(stage, job, stream));
    return cudaStreamWaitEvent(context->kernels, stage->copied, 0);
}

static cudaError_t queue(const backend_context *context, backend_stage *stage,
                         const backend_job *job) {
    bool is_small = job->stage_bytes <= SMALL_COPY_BYTES && job->decode.run_count == 0;
    stage->unsettled = true;
    CUDA_TRY(is_small ? bring_in(stage, job, context->kernels) : bring_aside(context, stage, job));
    for (size_t i = 0; i < job->op_count; i++) {
        const op_call *op = &job->ops[i];
        CUDA_TRY(fence_begin_write(job->fences[i], context->kernels));
        CUDA_TRY(op->instance ? instance_queue(op, stage->pinned, stage->device)
                              : pad_launch(op, stage->device, context->kernels));
        CUDA_TRY(fence_end_write(job->fences[i], context->kernels));
    }
    if (!is_small)
        CUDA_TRY(cudaEventRecord(stage->consumed, context->kernels));
    stage->owes_consumed = is_small;
    stage->unsettled = false;
    return cudaSuccess;
}

collate_status stage_submit(backend_context *context, backend_stage *stage, const backend_job *job,
                            collate_error *error) {
    RETURN_ON_DEVICE(context, queue(context, stage, job), "queue a batch", error);
}

/* The best of a few copies, each long enough for its launch not to count. */
collate_status stage_upload_rate(backend_context *context, double *rate, collate_error *error) {
    enum { BYTES = 256 << 20, TRIES = 5 };
    backend_stage *stage;
    char *host;
    TRY(stage_create(context, BYTES, &stage, &host, error));
    collate_status status = COLLATE_OK;
    *rate = 0;
    for (int i = 0; i < TRIES && status == COLLATE_OK; i++) {
        double start = machine_seconds();
        status = stage_submit(context, stage, &(backend_job){.stage_bytes = BYTES}, error);
        if (status == COLLATE_OK)
            status = stage_wait(context, stage, error);
        *rate = fmax(*rate, BYTES / (machine_seconds() - start));
    }
    stage_destroy(context, stage);
    return status;
}
