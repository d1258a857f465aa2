/* Times the pad kernel against a device-to-device copy, in bytes read plus written a second.
 * Prints a JSON line per case. The batches are larger than the L2 cache of any GPU. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "context.h"
#include "pad.h"

typedef struct {
    const char *name;
    collate_dtype from, to;
    pad_layout layout;
    int64_t rows, shortest, longest, width;
} bench_case;

static const bench_case cases[] = {
    {"int16 clips to float32", COLLATE_INT16, COLLATE_FLOAT32, LAYOUT_PADDED, 512, 120000, 280001,
     1},
    {"int16 clips to bfloat16", COLLATE_INT16, COLLATE_BFLOAT16, LAYOUT_PADDED, 512, 120000, 280001,
     1},
    {"float32 clips", COLLATE_FLOAT32, COLLATE_FLOAT32, LAYOUT_PADDED, 512, 120000, 280001, 1},
    {"short int16 clips", COLLATE_INT16, COLLATE_FLOAT32, LAYOUT_PADDED, 8192, 4800, 16001, 1},
    {"features", COLLATE_FLOAT32, COLLATE_FLOAT32, LAYOUT_PADDED, 1024, 750, 1751, 80},
    {"features, packed", COLLATE_FLOAT32, COLLATE_FLOAT32, LAYOUT_PACKED, 1024, 750, 1751, 80},
    {"features, time-major", COLLATE_FLOAT32, COLLATE_FLOAT32, LAYOUT_TIME_MAJOR, 1024, 750, 1751,
     80},
    {"int16 clips, time-major", COLLATE_INT16, COLLATE_FLOAT32, LAYOUT_TIME_MAJOR, 512, 120000,
     280001, 1}};

typedef struct {
    int64_t bytes; /* of each of the two buffers */
    int64_t shrink;
    void *stage, *out;
    cudaEvent_t start, stop;
} bench;

/* With no `op`, times a copy of one whole buffer. */
static cudaError_t best_seconds(const bench *bench, const op_call *op, double *best) {
    *best = INFINITY;
    for (int i = 0; i < 10; i++) {
        float milliseconds;
        CUDA_TRY(cudaEventRecord(bench->start, NULL));
        CUDA_TRY(op ? pad_launch(op, bench->stage, NULL)
                    : cudaMemcpyAsync(bench->out, bench->stage, (size_t)bench->bytes,
                                      cudaMemcpyDeviceToDevice, NULL));
        CUDA_TRY(cudaEventRecord(bench->stop, NULL));
        CUDA_TRY(cudaEventSynchronize(bench->stop));
        CUDA_TRY(cudaEventElapsedTime(&milliseconds, bench->start, bench->stop));
        *best = fmin(*best, milliseconds / 1e3);
    }
    return cudaSuccess;
}

static cudaError_t run_case(const bench *bench, const bench_case *test, double copy_rate) {
    static pad_row rows[8192];
    op_call op = {.out = bench->out,
                  .span = test->longest * test->width,
                  .width = test->width,
                  .row_count = test->rows / bench->shrink,
                  .dtype = test->to,
                  .layout = test->layout,
                  .audio = true};
    int64_t table_bytes = op.row_count * (int64_t)sizeof *rows, stored = table_bytes;
    for (int64_t i = 0; i < op.row_count; i++) {
        int64_t count = (test->longest - i * 7919 % (test->longest - test->shortest)) * test->width;
        rows[i] = (pad_row){(char *)bench->stage + stored, op.total, count, test->from};
        stored += size_round_up(count * dtype_size(test->from), PAD_ROW_ALIGNMENT);
        op.total += test->layout == LAYOUT_PACKED ? count : op.span;
    }
    double seconds;
    CUDA_TRY(
        cudaMemcpyAsync(bench->stage, rows, (size_t)table_bytes, cudaMemcpyHostToDevice, NULL));
    CUDA_TRY(best_seconds(bench, &op, &seconds));
    double rate = (double)(stored + op.total * dtype_size(test->to)) / seconds;
    printf("{\"case\": \"%s\", \"bytes_per_second\": %.4g, \"copy_bytes_per_second\": %.4g, "
           "\"share_of_copy\": %.3f}\n",
           test->name, rate, copy_rate, rate / copy_rate);
    return cudaSuccess;
}

static cudaError_t run(bench *bench) {
    double seconds;
    CUDA_TRY(cudaMalloc(&bench->stage, (size_t)bench->bytes));
    CUDA_TRY(cudaMalloc(&bench->out, (size_t)bench->bytes));
    CUDA_TRY(cudaMemsetAsync(bench->stage, 0x3b, (size_t)bench->bytes, NULL));
    CUDA_TRY(cudaEventCreateWithFlags(&bench->start, cudaEventDefault));
    CUDA_TRY(cudaEventCreateWithFlags(&bench->stop, cudaEventDefault));
    CUDA_TRY(best_seconds(bench, NULL, &seconds));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CUDA_TRY(run_case(bench, &cases[i], 2 * (double)bench->bytes / seconds));
    return cudaSuccess;
}

/* --tiny shows that it runs, and measures nothing of use. */
int main(int argc, char **argv) {
    bench bench = {.shrink = argc > 1 && strcmp(argv[1], "--tiny") == 0 ? 512 : 1};
    bench.bytes = (600 << 20) / bench.shrink;
    cudaError_t result = run(&bench);
    if (result != cudaSuccess)
        fprintf(stderr, "%s: %s\n", argv[0], cudaGetErrorString(result));
    return result == cudaSuccess ? EXIT_SUCCESS : EXIT_FAILURE;
}
