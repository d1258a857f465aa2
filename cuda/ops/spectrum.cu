// The steps around the FFTs of Bluestein's algorithm. With the chirp w[n] = exp(-pi i n^2 / N), a
// clip's magnitudes are those of x * w convolved with conj(w), whatever the size of the FFTs.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, TILE = 4 * THREADS; // which divides every size

// The phase is reduced in integers: as a float, n^2 / N would keep none of its fraction.
__device__ __forceinline__ float2 conjugate_chirp(int index, int samples) {
    uint64_t wide = static_cast<unsigned>(index), period = 2 * static_cast<uint64_t>(samples);
    float2 w;
    sincospif(static_cast<float>(wide * wide % period) / static_cast<float>(samples), &w.y, &w.x);
    return w;
}

// Lags from -(N - 1) to N / 2 matter, and the negative ones wrap around.
__global__ void __launch_bounds__(THREADS)
    chirp_kernel(const __grid_constant__ op_job job, const __grid_constant__ spectrum_group group) {
    const clip_row clip = job.clips[group.rows[blockIdx.y]];
    int samples = static_cast<int>(clip.length);
    float2 *signal = job.points + int64_t{blockIdx.y} * group.size;
    for (int i = 0; i < TILE; i += THREADS) {
        int at = static_cast<int>(blockIdx.x * TILE + threadIdx.x) + i, lag = group.size - at;
        float2 w = at < samples ? conjugate_chirp(at, samples) : float2{0, 0};
        float x = at < samples ? load_sample(clip.source, clip.dtype, at) : 0;
        __stwb(signal + at, float2{x * w.x, -x * w.y});
        if (at > samples / 2)
            w = lag < samples ? conjugate_chirp(lag, samples) : float2{0, 0};
        __stwb(signal + group.filters_at + at, w);
    }
}

__global__ void __launch_bounds__(THREADS)
    magnitude_kernel(const __grid_constant__ op_job job,
                     const __grid_constant__ spectrum_group group) {
    const op_call &op = job.op;
    int position = group.rows[blockIdx.y];
    const pad_row row = job.rows[position];
    const float2 *signal = job.points + int64_t{blockIdx.y} * group.size;
    int64_t end = op.layout == LAYOUT_PACKED ? row.count : op.span;
    for (int i = 0; i < TILE; i += THREADS) {
        int64_t bin = blockIdx.x * int64_t{TILE} + threadIdx.x + i;
        int64_t place = frame_place(&op, position, row.begin, bin);
        if (bin < row.count) {
            float2 value = __ldg(signal + bin);
            store_float(op, place, sqrtf(value.x * value.x + value.y * value.y));
        } else if (bin < end) {
            store_bits(op, place, op.pad_bits);
        }
    }
}

void (*const kernels[])(op_job, spectrum_group) = {chirp_kernel, magnitude_kernel};

} // namespace

cudaError_t spectrum_load(void) {
    for (auto kernel : kernels)
        CUDA_TRY(load_kernel(kernel));
    return convolve_load();
}

cudaError_t spectrum_launch(const op_job *job, const spectrum_group *group, spectrum_step step,
                            cudaStream_t stream) {
    unsigned tiles = blocks_for(step == SPECTRUM_MAGNITUDE ? job->op.span : group->size, TILE);
    return launch(kernels[step], dim3(tiles, static_cast<unsigned>(group->count)), THREADS, 0,
                  stream, *job, *group);
}
