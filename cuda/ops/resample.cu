// Changes a clip's speed with a polyphase filter. A block keeps its stretch of the input in shared
// memory, and a thread makes outputs of one phase, so that it reads their weights once.
#include <algorithm>

#include "clips.cuh"

namespace {

constexpr int THREADS = 256, OUTPUTS = 4; // of a thread

// Between the outputs of a thread: whole periods of the filter.
SHARED_INLINE int stride_of(const resampler &ratio) {
    return ratio.to < THREADS ? THREADS / ratio.to * ratio.to : ratio.to;
}

SHARED_INLINE int inputs_of(const resampler &ratio) {
    return OUTPUTS * stride_of(ratio) / ratio.to * ratio.from + ratio.taps;
}

__device__ __forceinline__ void filter(const float *inputs, int apart, const float *weights,
                                       int taps, float *sums) {
    for (int tap = 0; tap < taps; tap += 4) {
        float4 w = __ldg(reinterpret_cast<const float4 *>(weights + tap));
        UNROLL
        for (int i = 0; i < OUTPUTS; i++) {
            const float *x = inputs + int64_t{i} * apart + tap;
            sums[i] += x[0] * w.x + x[1] * w.y + x[2] * w.z + x[3] * w.w;
        }
    }
}

// With no number of blocks, ptxas spills to fit one more.
__global__ void __launch_bounds__(THREADS, 4)
    resample_kernel(const __grid_constant__ op_job job, const resampler *ratios,
                    const float *weights, unsigned blocks_per_row) {
    DYNAMIC_SHARED(float, inputs);
    const clip_row clip = job.clips[blockIdx.x / blocks_per_row];
    const pad_row row = job.rows[blockIdx.x / blocks_per_row];
    const resampler ratio = ratios[clip.ratio];
    int stride = stride_of(ratio), apart = stride / ratio.to * ratio.from;
    int thread = static_cast<int>(threadIdx.x);
    int64_t tile = blockIdx.x % blocks_per_row, first = tile * OUTPUTS * stride;
    if (first >= row.count)
        return;
    int64_t start = tile * OUTPUTS * apart - ratio.taps / 2 + 1;
    int count = inputs_of(ratio);
    if (clip.dtype == COLLATE_INT16 && start >= 0 && start + count <= clip.length) {
        UNROLL_BY_4
        for (int i = thread; i < count; i += THREADS) // with no branch between the loads
            inputs[i] = load_sample(clip.source, COLLATE_INT16, start + i);
    } else {
        for (int i = thread; i < count; i += THREADS)
            inputs[i] = start + i >= 0 && start + i < clip.length
                            ? load_sample(clip.source, clip.dtype, start + i)
                            : 0;
    }
    __syncthreads();
    float *out = static_cast<float *>(job.op.out) + row.begin;
    for (int j = thread; j < stride; j += THREADS) {
        float sums[OUTPUTS] = {};
        filter(inputs + j * ratio.from / ratio.to, apart,
               weights + ratio.weights_at + int64_t{j % ratio.to} * ratio.taps, ratio.taps, sums);
        UNROLL
        for (int i = 0; i < OUTPUTS; i++) {
            int64_t at = first + j + int64_t{i} * stride;
            if (at < row.count)
                __stwb(out + at, sums[i]);
        }
    }
}

} // namespace

cudaError_t resample_load(void) {
    return load_kernel(resample_kernel);
}

cudaError_t resample_launch(const op_job *job, const resampling *all, const resampler *ratios,
                            const float *weights, cudaStream_t stream) {
    unsigned blocks_per_row = 0;
    int inputs = 0;
    for (int i = 0; i < all->count; i++) {
        const resampler &ratio = all->ratios[i];
        blocks_per_row =
            std::max(blocks_per_row, blocks_for(job->op.span, int64_t{OUTPUTS} * stride_of(ratio)));
        inputs = std::max(inputs, inputs_of(ratio));
    }
    return launch(resample_kernel, static_cast<unsigned>(job->op.row_count) * blocks_per_row,
                  THREADS, size_t(inputs) * sizeof(float), stream, *job, ratios, weights,
                  blocks_per_row);
}
