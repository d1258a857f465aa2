// The steps around the FFTs of reverberation, by overlap and save. The response is real, so the
// real and the imaginary part of a slot each carry a stretch of the clip.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, TILE = 4 * THREADS; // which divides every size

struct response_totals {
    double energy;
    float peak;
    int step; // of the peak
};

// The peak is the first of equals.
__device__ __forceinline__ response_totals join_responses(response_totals a, response_totals b) {
    bool takes_b = b.peak > a.peak || (b.peak == a.peak && b.step < a.step);
    return {a.energy + b.energy, takes_b ? b.peak : a.peak, takes_b ? b.step : a.step};
}

// A block has one channel of a row.
__global__ void __launch_bounds__(THREADS) responses_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(response_totals, shared);
    int64_t row = blockIdx.x / job.op.width;
    if (job.rows[row].count == 0)
        return;
    const op_term response = terms_of(job, row)[1];
    int channel = response_channel(&response, static_cast<int>(blockIdx.x % job.op.width));
    response_totals own{0, -INFINITY, 0};
    for (int step = static_cast<int>(threadIdx.x); step < response.length; step += THREADS) {
        float value = load_channel(response, channel, step);
        own = join_responses(own, {double{value} * value, value, step});
    }
    own = join_block<THREADS>(shared, own, join_responses);
    if (threadIdx.x == 0) {
        __stwb(&job.responses[blockIdx.x].energy, own.energy);
        __stwb(&job.responses[blockIdx.x].shift, int64_t{job.shifts_to_peak ? own.step : 0});
    }
}

__global__ void __launch_bounds__(THREADS)
    stretches_kernel(const __grid_constant__ op_job job,
                     const __grid_constant__ convolve_group group) {
    const auto slot = group.slots[blockIdx.y];
    op_term clip = terms_of(job, slot.row)[0], response = terms_of(job, slot.row)[1];
    int64_t step = group.size - response.length + 1;
    int64_t shift = __ldg(&job.responses[slot.row * job.op.width + slot.channel].shift);
    int64_t first = 2 * step * slot.pair + shift - (response.length - 1);
    // Later taps reach no output, and would only add their rounding to it.
    if (response.length > shift + clip.length)
        response.length = shift + clip.length;
    float2 *signal = job.points + int64_t{blockIdx.y} * group.size;
    for (int i = 0; i < TILE; i += THREADS) {
        int at = static_cast<int>(blockIdx.x * TILE + threadIdx.x) + i;
        __stwb(signal + at, float2{load_channel(clip, slot.channel, first + at),
                                   load_channel(clip, slot.channel, first + step + at)});
        __stwb(signal + group.filters_at + at,
               float2{load_channel(response, response_channel(&response, slot.channel), at), 0});
    }
}

// The inverse FFT is the conjugate of the conjugate's forward one.
__global__ void __launch_bounds__(THREADS)
    multiply_kernel(float2 *signals, int64_t filters_at, int size) {
    float2 *signal = signals + int64_t{blockIdx.y} * size + blockIdx.x * int64_t{TILE};
    float scale = 1 / static_cast<float>(size);
    UNROLL
    for (int i = 0; i < TILE; i += THREADS) {
        float2 *at = signal + threadIdx.x + i;
        float2 a = __ldcg(at), b = __ldg(at + filters_at);
        __stwb(at, float2{(a.x * b.x - a.y * b.y) * scale, -(a.x * b.y + a.y * b.x) * scale});
    }
}

__global__ void __launch_bounds__(THREADS)
    store_kernel(const __grid_constant__ op_job job, const __grid_constant__ convolve_group group) {
    const auto slot = group.slots[blockIdx.y];
    int64_t length = terms_of(job, slot.row)[0].length, taps = terms_of(job, slot.row)[1].length;
    int64_t step = group.size - taps + 1, width = job.op.width;
    const float2 *signal = job.points + int64_t{blockIdx.y} * group.size + taps - 1;
    float *out = static_cast<float *>(job.op.out) + job.rows[slot.row].begin + slot.channel;
    for (int i = 0; i < TILE; i += THREADS) {
        int64_t within = blockIdx.x * int64_t{TILE} + threadIdx.x + i;
        int64_t at = 2 * step * slot.pair + within;
        if (within >= step || at >= length)
            return;
        float2 value = __ldg(signal + within);
        __stwb(out + at * width, value.x);
        if (at + step < length)
            __stwb(out + (at + step) * width, -value.y);
    }
}

__device__ __forceinline__ double2 add_pairs(double2 a, double2 b) {
    return {a.x + b.x, a.y + b.y};
}

// A block has a slice of one channel of a row, and sums its squares before and after.
__global__ void __launch_bounds__(THREADS) energies_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(double2, shared);
    int64_t width = job.op.width, position = blockIdx.x / ENERGY_SLICES, row = position / width;
    if (job.rows[row].count == 0)
        return;
    const op_term clip = *terms_of(job, row);
    int channel = static_cast<int>(position % width);
    const float *out = static_cast<float *>(job.op.out) + job.rows[row].begin + channel;
    double2 own{0, 0};
    for (int64_t step = blockIdx.x % ENERGY_SLICES * THREADS + threadIdx.x; step < clip.length;
         step += int64_t{ENERGY_SLICES} * THREADS) {
        double after = __ldg(out + step * width), before = load_channel(clip, channel, step);
        own = add_pairs(own, {before * before, after * after});
    }
    own = join_block<THREADS>(shared, own, add_pairs);
    if (threadIdx.x == 0)
        __stwb(job.responses[position].energies + blockIdx.x % ENERGY_SLICES, own);
}

__device__ __forceinline__ float gain_of(const response_facts &facts) {
    double2 all{0, 0};
    UNROLL_BY_4
    for (const double2 &slice : facts.energies)
        all = add_pairs(all, __ldg(&slice));
    return convolved_gain(all.x, __ldg(&facts.energy), all.y);
}

// A block has a tile of one channel of a row.
__global__ void __launch_bounds__(THREADS)
    rescale_kernel(const __grid_constant__ op_job job, unsigned tiles) {
    DYNAMIC_SHARED(float, gain);
    int64_t width = job.op.width, position = blockIdx.x / tiles, row = position / width;
    int64_t first = int64_t{blockIdx.x % tiles} * TILE;
    if (first * width >= job.rows[row].count)
        return;
    if (threadIdx.x == 0)
        *gain = gain_of(job.responses[position]);
    __syncthreads();
    const op_term clip = *terms_of(job, row);
    int channel = static_cast<int>(position % width);
    float *out = static_cast<float *>(job.op.out) + job.rows[row].begin + channel;
    for (int64_t step = first + threadIdx.x; step < first + TILE && step < clip.length;
         step += THREADS)
        __stwb(out + step * width,
               *gain == 0 ? load_channel(clip, channel, step) : __ldcg(out + step * width) * *gain);
}

} // namespace

cudaError_t convolve_load(void) {
    CUDA_TRY(load_kernel(responses_kernel));
    CUDA_TRY(load_kernel(stretches_kernel));
    CUDA_TRY(load_kernel(multiply_kernel));
    CUDA_TRY(load_kernel(store_kernel));
    CUDA_TRY(load_kernel(energies_kernel));
    return load_kernel(rescale_kernel);
}

cudaError_t responses_launch(const op_job *job, cudaStream_t stream) {
    return launch(responses_kernel, grid_of(job->op.row_count, job->op.width), THREADS,
                  THREADS * sizeof(response_totals), stream, *job);
}

cudaError_t convolve_launch(const op_job *job, const convolve_group *group, convolve_step step,
                            cudaStream_t stream) {
    return launch(step == CONVOLVE_LOAD ? stretches_kernel : store_kernel,
                  dim3(blocks_for(group->size, TILE), static_cast<unsigned>(group->count)), THREADS,
                  0, stream, *job, *group);
}

cudaError_t multiply_launch(float2 *signals, int64_t filters_at, int size, int count,
                            cudaStream_t stream) {
    return launch(multiply_kernel, dim3(blocks_for(size, TILE), static_cast<unsigned>(count)),
                  THREADS, 0, stream, signals, filters_at, size);
}

cudaError_t rescale_launch(const op_job *job, cudaStream_t stream) {
    int64_t channels = job->op.row_count * job->op.width;
    unsigned tiles = blocks_for(job->op.span / job->op.width, TILE);
    CUDA_TRY(launch(energies_kernel, grid_of(channels, ENERGY_SLICES), THREADS,
                    THREADS * sizeof(double2), stream, *job));
    return launch(rescale_kernel, grid_of(channels, tiles), THREADS, sizeof(float), stream, *job,
                  tiles);
}
