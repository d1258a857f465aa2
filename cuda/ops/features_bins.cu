// From a chunk's FFTs to the output: power, filters, logarithm, cast and padding.
// A block keeps the power of a few frames in shared memory. Further blocks write the padding.
#include <algorithm>

#include "clips.cuh"

namespace {

constexpr int THREADS = 256, WARPS = THREADS / WARP;
constexpr int MOST_FRAMES = 8, POWER_BYTES = 40 << 10; // of a block
constexpr int PAD_BLOCKS = 8;                          // for each row
static_assert((LARGEST_FFT / 2 + 1) * sizeof(float) <= POWER_BYTES);

__device__ __forceinline__ float power_of(float re, float im) {
    return re * re + im * im;
}

__device__ __forceinline__ float strength(const spectrogram &gram, float power) {
    return gram.takes_root ? sqrtf(power + gram.root_add) : power;
}

// The even samples went in as the real parts and the odd ones as the imaginary parts.
__device__ __forceinline__ void untangle(const op_job &job, const float2 *z, int lane,
                                         float *power) {
    int points = spectrogram_points(&job.gram);
    UNROLL_BY_4
    for (int k = lane; 2 * k <= points; k += WARP) {
        float2 low = __ldg(z + k), high = __ldg(z + (k ? points - k : 0)), w = __ldg(job.roots + k);
        float2 sum{low.x + high.x, low.y - high.y}, rest{low.x - high.x, low.y + high.y};
        float2 turned{rest.x * w.x - rest.y * w.y, rest.x * w.y + rest.y * w.x};
        power[k] = strength(job.gram, 0.25f * power_of(sum.x + turned.y, sum.y - turned.x));
        power[points - k] =
            strength(job.gram, 0.25f * power_of(sum.x - turned.y, sum.y + turned.x));
    }
}

__device__ __forceinline__ void measure_power(const op_job &job, int64_t slot, int lane,
                                              float *power) {
    const float2 *z = job.points + slot * spectrogram_points(&job.gram);
    if (job.gram.n_fft % 2 == 0) {
        untangle(job, z, lane, power);
        return;
    }
    for (int k = lane; 2 * k < job.gram.n_fft; k += WARP) {
        float2 value = __ldg(z + k);
        power[k] = strength(job.gram, power_of(value.x, value.y));
    }
}

__device__ __forceinline__ float bin_value(const spectrogram &gram, const float *power, int bin) {
    float value = 0;
    if (gram.filter_count) {
        static_assert(sizeof(mel_filter) == sizeof(int4));
        int4 filter = __ldg(reinterpret_cast<const int4 *>(gram.filters) + bin);
        for (int i = 0; i < filter.y; i++)
            value += power[filter.x + i] * __ldg(gram.weights + filter.z + i);
    } else {
        value = power[bin];
    }
    if (!gram.log)
        return value;
    value += gram.log_add;
    return logf(value < gram.log_floor ? gram.log_floor : value) * gram.log_gain + gram.log_bias;
}

__device__ __forceinline__ void pad_row_end(const op_job &job, int block) {
    const op_call &op = job.op;
    int row = block / PAD_BLOCKS;
    int64_t begin = job.rows[row].begin, thread = block % PAD_BLOCKS * THREADS + int(threadIdx.x);
    for (int64_t i = job.rows[row].count + thread; i < op.span; i += int64_t{PAD_BLOCKS} * THREADS)
        store_bits(op,
                   op.layout == LAYOUT_PADDED
                       ? begin + i
                       : frame_place(&op, row, begin, i / op.width) + i % op.width,
                   op.pad_bits);
}

// With no number of blocks, ptxas spills on sm_120 to fit one more.
__global__ void __launch_bounds__(THREADS, 4)
    bins_kernel(const __grid_constant__ op_job job, int64_t first, int count, int per_block) {
    int block = static_cast<int>(blockIdx.x), thread = static_cast<int>(threadIdx.x);
    int frame_blocks = (count + per_block - 1) / per_block;
    if (block >= frame_blocks) {
        pad_row_end(job, block - frame_blocks);
        return;
    }
    DYNAMIC_SHARED(frame_note, notes);
    auto *power = reinterpret_cast<float *>(notes + MOST_FRAMES);
    int slot = block * per_block, frames = count - slot < per_block ? count - slot : per_block;
    int bins = job.gram.n_fft / 2 + 1, width = static_cast<int>(job.op.width);
    if (thread < frames && !job.frames) {
        int row = row_of_frame(job, first + slot + thread);
        notes[thread] = note_frame(job, row, first + slot + thread - job.clips[row].frames_before);
    }
    for (int frame = thread / WARP; frame < frames; frame += WARPS)
        measure_power(job, slot + frame, thread % WARP, power + int64_t{frame} * bins);
    __syncthreads();
    for (int i = thread; i < frames * width; i += THREADS) {
        int frame = i / width, bin = i - frame * width;
        float value = bin_value(job.gram, power + int64_t{frame} * bins, bin);
        if (job.frames)
            __stwb(job.frames + (first + slot) * width + i, value);
        else
            emit(job, notes[frame], bin, value, job.steps.moments, job.steps.mask_value);
    }
}

} // namespace

cudaError_t bins_load(void) {
    return load_kernel(bins_kernel);
}

cudaError_t bins_launch(const op_job *job, int64_t first, int count, bool pads,
                        cudaStream_t stream) {
    int frame_bytes = (job->gram.n_fft / 2 + 1) * static_cast<int>(sizeof(float));
    int per_block = std::min(MOST_FRAMES, POWER_BYTES / frame_bytes);
    unsigned blocks = blocks_for(count, per_block);
    if (pads && !job->frames && job->op.layout != LAYOUT_PACKED)
        blocks += static_cast<unsigned>(job->op.row_count * PAD_BLOCKS);
    size_t shared_bytes =
        MOST_FRAMES * sizeof(frame_note) + size_t(per_block) * size_t(frame_bytes);
    return launch(bins_kernel, blocks, THREADS, shared_bytes, stream, *job, first, count,
                  per_block);
}
