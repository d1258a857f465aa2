/* Handing batches to a caller's streams. These run on the emulator and on a real GPU. */
#include <cuda_runtime_api.h>
#include <pthread.h>

#include "harness/harness.h"

#define CUDA(call) cr_assert_eq(call, cudaSuccess, "%s", #call)

enum { ROWS = 4, STEPS = 40 };

/* A consumer that is far behind: it only queues a copy of each batch, and looks at the end. */
typedef struct {
    int64_t records[ROWS], rows, span;
    void *copy;
} late_copy;

static late_copy copies[STEPS];
static void *ballast;

static collate_loader *start(void) {
    need_cuda();
    collate_loader *loader = open_loader(
        sample_dataset(50),
        options_from("device=cuda:0 batch_size=%d prefetch=2 workers=3 pool_bytes=8M", ROWS));
    CUDA(cudaSetDevice(0));
    CUDA(cudaMalloc(&ballast, BALLAST_BYTES));
    for (int i = 0; i < STEPS; i++)
        CUDA(cudaHostAlloc(&copies[i].copy, sizeof(float) * ROWS * (size_t)sample_length(5), 0));
    return loader;
}

static cudaStream_t new_stream(void) {
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

/* The ballast keeps a real stream behind; an emulated one is behind anyway. */
static void queue_copy(late_copy *into, const collate_batch *batch, cudaStream_t stream) {
    const collate_tensor *audio = collate_batch_get(batch, "audio");
    into->rows = audio->shape[0];
    into->span = audio->shape[1];
    memcpy(into->records, collate_batch_get(batch, "record_index")->host, 8 * (size_t)into->rows);
    CUDA(cudaMemsetAsync(ballast, 0, BALLAST_BYTES, stream));
    CUDA(cudaMemcpyAsync(into->copy, audio->data, 4 * (size_t)(into->rows * into->span),
                         cudaMemcpyDeviceToHost, stream));
}

static void check_copies(cudaStream_t stream) {
    CUDA(cudaStreamSynchronize(stream));
    for (const late_copy *each = copies; each < copies + STEPS; each++)
        assert_sample_audio(each->copy, each->records, each->rows, each->span);
}

static void consume_late(collate_loader *loader, cudaStream_t stream) {
    for (int i = 0; i < STEPS; i++) {
        collate_batch *batch = next_batch(loader, stream);
        queue_copy(&copies[i], batch, stream);
        collate_batch_release(batch);
    }
    check_copies(stream);
    collate_loader_close(loader);
}

Test(handover, a_released_batch_is_not_reused_before_its_stream_is_done) {
    collate_loader *loader = start();
    consume_late(loader, new_stream());
}

Test(handover, the_default_stream_works) {
    consume_late(start(), NULL);
}

Test(handover, the_per_thread_stream_works) {
    consume_late(start(), cudaStreamPerThread);
}

Test(handover, a_kept_tensor_is_guarded_on_a_stream_named_later) {
    collate_loader *loader = start();
    cudaStream_t first = new_stream(), second = new_stream();
    for (int i = 0; i < STEPS; i++) {
        collate_batch *batch = next_batch(loader, first);
        const collate_tensor *audio = collate_batch_get(batch, "audio");
        collate_tensor_retain(audio);
        OK(collate_tensor_use_stream(audio, second, &error));
        queue_copy(&copies[i], batch, second);
        collate_batch_release(batch);
        collate_tensor_release(audio);
    }
    collate_loader_close(loader);
    check_copies(second);
}

static void *consume_on_own_stream(void *batch) {
    static int step;
    CUDA(cudaSetDevice(0));
    OK(collate_tensor_use_stream(collate_batch_get(batch, "audio"), cudaStreamPerThread, &error));
    queue_copy(&copies[step++], batch, cudaStreamPerThread);
    return NULL;
}

Test(handover, a_batch_may_be_released_away_from_its_per_thread_stream) {
    collate_loader *loader = start();
    for (int i = 0; i < STEPS; i++) {
        collate_batch *batch = next_batch(loader, COLLATE_NO_STREAM);
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, consume_on_own_stream, batch), 0);
        pthread_join(thread, NULL);
        collate_batch_release(batch);
    }
    collate_loader_close(loader);
    check_copies(NULL);
}

Test(handover, loading_does_not_break_a_graph_capture) {
    collate_loader *loader = start();
    cudaStream_t stream = new_stream();
    for (int i = 0; i < STEPS; i++) {
        collate_batch *batch = next_batch(loader, stream);
        queue_copy(&copies[i], batch, stream);
        cudaGraph_t graph;
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        collate_batch_release(batch);
        collate_batch_release(next_batch(loader, stream));
        CUDA(cudaStreamEndCapture(stream, &graph));
    }
    check_copies(stream);
    collate_loader_close(loader);
}

/* Stages of over 16 KiB go through another stream than the smaller ones, which share their slot. */
Test(handover, small_and_large_batches_take_turns_in_one_slot) {
    collate_loader_close(start());
    consume_late(open_loader("@sample", options_from("device=cuda:0 batch_size=3 prefetch=1")),
                 new_stream());
}

Test(handover, the_collator_does_not_overwrite_a_slot_in_flight) {
    collate_loader_close(start());
    collate_dataset *dataset;
    collate_collator *collator;
    OK(collate_dataset_open(scratch("sample"), options_from("dtype=audio:int16"), &dataset,
                            &error));
    OK(collate_collator_open(options_from("device=cuda:0"), &collator, &error));
    cudaStream_t stream = new_stream();
    for (int i = 0; i < STEPS; i++) {
        collate_record *record;
        collate_batch *batch;
        OK(collate_dataset_read(dataset, i, &record, &error));
        OK(collate_collator_run(collator, record, 1, stream, &batch, &error));
        collate_record_free(record);
        queue_copy(&copies[i], batch, stream);
        copies[i].records[0] = i;
        collate_batch_release(batch);
    }
    check_copies(stream);
    collate_collator_close(collator);
    collate_dataset_close(dataset);
}
