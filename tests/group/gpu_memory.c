/* The checks that call CUDA: the real runtime in group-rank-gpu, and the emulator in group-rank. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "rank.h"

#define CUDA(call) EXPECT((call) == cudaSuccess)

collate_status on_gpu(void *data, size_t size, gpu_work work, void *context, collate_error *error) {
    cudaStream_t stream;
    void *copy;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&copy, size));
    CUDA(cudaMemcpyAsync(copy, data, size, cudaMemcpyHostToDevice, stream));
    collate_status status = work(context, copy, stream, error);
    /* Even after a timeout, which must have freed the stream. */
    CUDA(cudaMemcpyAsync(data, copy, size, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cudaFree(copy));
    CUDA(cudaStreamDestroy(stream));
    return status;
}

static collate_status reduce_in_capture(void *group, void *data, collate_stream stream,
                                        collate_error *error) {
    cudaGraph_t graph;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    TRY(collate_group_all_reduce(group, data, 1, COLLATE_FLOAT32, COLLATE_SUM, stream, error));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphDestroy(graph));
    return COLLATE_OK;
}

collate_status exercise_gpu(collate_group *group, collate_error *error) {
    const collate_member *member = collate_group_member(group);
    int device, ranks = 0;
    CUDA(cudaGetDevice(&device));
    EXPECT(device == member->device);

    void *nccl = dlopen(NCCL_FILE, RTLD_NOW | RTLD_NOLOAD);
    int (*count)(void *, int *) =
        nccl ? (int (*)(void *, int *))dlsym(nccl, "ncclCommCount") : NULL;
    EXPECT(count && count(collate_group_nccl_comm(group), &ranks) == 0);
    EXPECT(ranks == member->world_size);

    float value = 1;
    TRY(on_gpu(&value, sizeof value, reduce_in_capture, group, error));
    EXPECT(value == 1);
    return COLLATE_OK;
}
