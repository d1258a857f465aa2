// Changes a clip's speed or rate with a polyphase filter. A block keeps its stretch of the input in
// shared memory, and a thread makes outputs of one phase, so that it reads their weights once.
#include <algorithm>

#include "clips.cuh"

namespace {

constexpr int THREADS = 256, OUTPUTS = 4;               // of a thread
constexpr int MOST_INPUTS = (48 << 10) / sizeof(float); // of a block

// Between the outputs of a thread: whole periods of the filter.
SHARED_INLINE int stride_of(const resampler &ratio) {
    return ratio.to < THREADS ? THREADS / ratio.to * ratio.to : ratio.to;
}

SHARED_INLINE int64_t inputs_of(const resampler &ratio) {
    return int64_t{OUTPUTS} * stride_of(ratio) / ratio.to * ratio.from + ratio.taps;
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
    int64_t tile = blockIdx.x % blocks_per_row, periods = clip.first / ratio.to;
    int64_t first = tile * OUTPUTS * stride + periods * ratio.to - clip.first;
    if (first >= row.count || row.count == 0)
        return;
    int64_t start =
        periods * ratio.from + tile * OUTPUTS * apart - ratio.taps / 2 + 1 - clip.skipped;
    int count = static_cast<int>(inputs_of(ratio));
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
            if (at >= 0 && at < row.count)
                __stwb(out + at, sums[i]);
        }
    }
}

// For several channels, and for ratios whose stretch would not fit: a thread makes one value.
__global__ void __launch_bounds__(THREADS, 4)
    resample_any_kernel(const __grid_constant__ op_job job, const resampler *ratios,
                        const float *weights, unsigned blocks_per_row) {
    unsigned position = blockIdx.x / blocks_per_row;
    const pad_row row = job.rows[position];
    int64_t at = int64_t{blockIdx.x % blocks_per_row} * THREADS + threadIdx.x;
    if (at >= row.count)
        return;
    const clip_row &clip = job.clips[position];
    const resampler ratio = ratios[clip.ratio];
    const op_term audio = *terms_of(job, position);
    int64_t step = clip.first + at / job.op.width;
    int64_t start = step * ratio.from / ratio.to - ratio.taps / 2 + 1 - clip.skipped;
    const float *phase = weights + ratio.weights_at + step % ratio.to * ratio.taps;
    int channel = static_cast<int>(at % job.op.width);
    float sum = 0;
    for (int tap = 0; tap < ratio.taps; tap++)
        sum += load_channel(audio, channel, start + tap) * __ldg(phase + tap);
    __stwb(static_cast<float *>(job.op.out) + row.begin + at, sum);
}

} // namespace

cudaError_t resample_load(void) {
    CUDA_TRY(load_kernel(resample_any_kernel));
    return load_kernel(resample_kernel);
}

cudaError_t resample_launch(const op_job *job, const resampling *all, const resampler *ratios,
                            const float *weights, cudaStream_t stream) {
    int64_t rows = job->op.row_count;
    unsigned blocks_per_row = 0;
    int64_t inputs = 0;
    for (int i = 0; i < all->count; i++) {
        const resampler &ratio = all->ratios[i];
        int64_t outputs = job->op.span + ratio.to - 1; // a row can start within a period
        blocks_per_row =
            std::max(blocks_per_row, blocks_for(outputs, int64_t{OUTPUTS} * stride_of(ratio)));
        inputs = std::max(inputs, inputs_of(ratio));
    }
    if (job->op.width == 1 && inputs <= MOST_INPUTS)
        return launch(resample_kernel, grid_of(rows, blocks_per_row), THREADS,
                      size_t(inputs) * sizeof(float), stream, *job, ratios, weights,
                      blocks_per_row);
    blocks_per_row = blocks_for(job->op.span, THREADS);
    return launch(resample_any_kernel, grid_of(rows, blocks_per_row), THREADS, 0, stream, *job,
                  ratios, weights, blocks_per_row);
}
