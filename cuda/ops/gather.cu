// Copies steps of the input to the output, in their own type; see gather_source.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, TILE = 4 * THREADS;

template <class T>
__device__ __forceinline__ void copy_tile(const op_job &job, const clip_row &clip,
                                          const pad_row &row, int64_t first) {
    const auto *spans = reinterpret_cast<const frame_span *>(job.stage + clip.spans_at);
    const auto *source = reinterpret_cast<const T *>(clip.source);
    auto *out = reinterpret_cast<T *>(static_cast<float *>(job.op.out) + row.begin);
    int64_t width = job.op.width / job.gather.joined;
    for (int64_t at = first + threadIdx.x; at < first + TILE && at < row.count; at += THREADS) {
        int64_t step = gather_source(&job.gather, spans, at / width, clip.length);
        __stwb(out + at, step < 0 ? T{} : __ldg(source + step * width + at % width));
    }
}

__global__ void __launch_bounds__(THREADS)
    gather_kernel(const __grid_constant__ op_job job, unsigned blocks_per_row) {
    const clip_row &clip = job.clips[blockIdx.x / blocks_per_row];
    const pad_row row = job.rows[blockIdx.x / blocks_per_row];
    int64_t first = int64_t{blockIdx.x % blocks_per_row} * TILE;
    switch (dtype_size(static_cast<collate_dtype>(clip.dtype))) {
    case 1: copy_tile<uint8_t>(job, clip, row, first); break;
    case 2: copy_tile<uint16_t>(job, clip, row, first); break;
    case 4: copy_tile<uint32_t>(job, clip, row, first); break;
    default: copy_tile<uint64_t>(job, clip, row, first);
    }
}

} // namespace

cudaError_t gather_load(void) {
    return load_kernel(gather_kernel);
}

cudaError_t gather_launch(const op_job *job, cudaStream_t stream) {
    unsigned blocks_per_row = blocks_for(job->op.span, TILE);
    return launch(gather_kernel, grid_of(job->op.row_count, blocks_per_row), THREADS, 0, stream,
                  *job, blocks_per_row);
}
