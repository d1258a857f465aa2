// The steps around the FFTs of reverberation, by overlap and save. The response is real, so the
// real and the imaginary part of a slot each carry a stretch of the clip.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, TILE = 4 * THREADS; // which divides every size

struct peak {
    float value;
    int step;
};

__device__ __forceinline__ double sum_block(double *shared, double own) {
    return join_block<THREADS>(shared, own, [](double a, double b) { return a + b; });
}

__device__ __forceinline__ double energy_of(double *shared, const op_term &audio, int channel) {
    double sum = 0;
    for (int64_t step = threadIdx.x; step < audio.length; step += THREADS) {
        double value = load_channel(audio, channel, step);
        sum += value * value;
    }
    return sum_block(shared, sum);
}

// The first of equals.
__device__ __forceinline__ peak higher(peak a, peak b) {
    return b.value > a.value || (b.value == a.value && b.step < a.step) ? b : a;
}

// Here and in rescale_kernel, a block has one channel of a row.
__global__ void __launch_bounds__(THREADS) responses_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(double, shared);
    static_assert(sizeof(peak) == sizeof(double));
    int64_t row = blockIdx.x / job.op.width;
    if (job.rows[row].count == 0)
        return;
    const op_term clip = terms_of(job, row)[0], response = terms_of(job, row)[1];
    int channel = static_cast<int>(blockIdx.x % job.op.width);
    int its_channel = response_channel(&response, channel);
    peak top{-INFINITY, 0};
    for (int step = static_cast<int>(threadIdx.x); job.shifts_to_peak && step < response.length;
         step += THREADS)
        top = higher(top, {load_channel(response, its_channel, step), step});
    top = join_block<THREADS>(reinterpret_cast<peak *>(shared), top, higher);
    double clip_energy = energy_of(shared, clip, channel);
    double energy = energy_of(shared, response, its_channel);
    if (threadIdx.x == 0) {
        response_facts *facts = job.responses + blockIdx.x;
        __stwb(&facts->clip_energy, clip_energy);
        __stwb(&facts->energy, energy);
        __stwb(&facts->shift, int64_t{top.step});
    }
}

__global__ void __launch_bounds__(THREADS)
    stretches_kernel(const __grid_constant__ op_job job,
                     const __grid_constant__ convolve_group group) {
    const auto slot = group.slots[blockIdx.y];
    const op_term clip = terms_of(job, slot.row)[0], response = terms_of(job, slot.row)[1];
    int64_t step = group.size - response.length + 1;
    int64_t shift = __ldg(&job.responses[slot.row * job.op.width + slot.channel].shift);
    int64_t first = 2 * step * slot.pair + shift - (response.length - 1);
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

__global__ void __launch_bounds__(THREADS) rescale_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(double, shared);
    int64_t width = job.op.width, row = blockIdx.x / width;
    if (job.rows[row].count == 0)
        return;
    const op_term clip = *terms_of(job, row);
    int channel = static_cast<int>(blockIdx.x % width);
    float *out = static_cast<float *>(job.op.out) + job.rows[row].begin + channel;
    double energy = 0;
    for (int64_t step = threadIdx.x; step < clip.length; step += THREADS) {
        double value = __ldcg(out + step * width);
        energy += value * value;
    }
    const response_facts *facts = job.responses + blockIdx.x;
    float gain = convolved_gain(__ldg(&facts->clip_energy), __ldg(&facts->energy),
                                sum_block(shared, energy));
    for (int64_t step = threadIdx.x; step < clip.length; step += THREADS)
        __stwb(out + step * width,
               gain == 0 ? load_channel(clip, channel, step) : __ldcg(out + step * width) * gain);
}

cudaError_t launch_by_channel(void (*kernel)(op_job), const op_job *job, cudaStream_t stream) {
    return launch(kernel, static_cast<unsigned>(job->op.row_count * job->op.width), THREADS,
                  THREADS * sizeof(double), stream, *job);
}

} // namespace

cudaError_t convolve_load(void) {
    CUDA_TRY(load_kernel(responses_kernel));
    CUDA_TRY(load_kernel(stretches_kernel));
    CUDA_TRY(load_kernel(multiply_kernel));
    CUDA_TRY(load_kernel(store_kernel));
    return load_kernel(rescale_kernel);
}

cudaError_t responses_launch(const op_job *job, cudaStream_t stream) {
    return launch_by_channel(responses_kernel, job, stream);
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
    return launch_by_channel(rescale_kernel, job, stream);
}
