// Cuts a chunk of frames out of the stored samples, and windows them for the FFT.
// A warp makes a frame. Only those at a clip's ends, or with dither, look at each sample's place.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, WARPS = THREADS / WARP;

// Each kind of reader gives a window's samples, and the ones before them in the clip.
template <class Sample>
struct inner_reader {
    const Sample *samples;

    __device__ __forceinline__ float at(int i) const {
        constexpr float SCALE = sizeof(Sample) == sizeof(int16_t) ? 1 / AUDIO_FULL_SCALE : 1;
        return static_cast<float>(__ldg(samples + i)) * SCALE;
    }
    __device__ __forceinline__ float before(int i) const {
        return at(i - 1);
    }
};

struct any_reader {
    const spectrogram &gram;
    const char *samples;
    int64_t dtype, start, length;
    uint64_t noise_key;

    __device__ __forceinline__ float sample(int64_t index) const {
        if (index < 0)
            return 0;
        float value = load_sample(samples, dtype, index);
        return gram.dither == 0 ? value : value + gram.dither * noise_at(noise_key, index);
    }
    __device__ __forceinline__ float at(int i) const {
        return sample(framing_source(&gram, start + i, length));
    }
    __device__ __forceinline__ float before(int i) const {
        return sample(framing_source(&gram, start + i, length) - 1);
    }
};

template <class Reader>
__device__ __forceinline__ float frame_mean(const Reader &reader, int length, int lane) {
    float sum = 0;
    for (int i = lane; i < length; i += WARP)
        sum += reader.at(i);
    UNROLL
    for (int apart = WARP / 2; apart > 0; apart /= 2)
        sum += __shfl_xor_sync(~0u, sum, apart);
    return sum / static_cast<float>(length);
}

template <class Reader>
__device__ __forceinline__ float windowed(const spectrogram &gram, const Reader &reader, int i,
                                          float mean) {
    if (i >= gram.win_length)
        return 0;
    float value = reader.at(i) - mean;
    if (gram.preemphasis != 0)
        value -= gram.preemphasis *
                 (gram.per_frame ? reader.at(i > 0 ? i - 1 : 0) - mean : reader.before(i));
    return value * __ldg(gram.window + i);
}

template <class Reader>
__device__ __forceinline__ void make_frame(const spectrogram &gram, const Reader &reader, int lane,
                                           float2 *into) {
    float mean = gram.per_frame ? frame_mean(reader, gram.win_length, lane) : 0;
    bool paired = gram.n_fft % 2 == 0;
    for (int i = lane, points = spectrogram_points(&gram); i < points; i += WARP)
        __stwb(into + i, float2{windowed(gram, reader, paired ? 2 * i : i, mean),
                                paired ? windowed(gram, reader, 2 * i + 1, mean) : 0});
}

__global__ void __launch_bounds__(THREADS)
    frames_kernel(const __grid_constant__ transform_job job, int64_t first, int count) {
    const spectrogram &gram = job.gram;
    int lane = static_cast<int>(threadIdx.x % WARP);
    int slot = static_cast<int>(blockIdx.x * WARPS + threadIdx.x / WARP);
    if (slot >= count)
        return;
    const clip_row clip = job.clips[row_of_frame(job, first + slot)];
    const char *samples = job.stage + clip.source;
    int64_t start = gram.first + (first + slot - clip.frames_before) * gram.hop;
    int64_t length = framing_length(&gram, clip.length);
    float2 *into = job.points + int64_t{slot} * spectrogram_points(&gram);
    bool is_plain = start > 0 && start + gram.win_length <= length && gram.dither == 0;
    if (is_plain && clip.dtype == COLLATE_INT16)
        make_frame(gram, inner_reader<int16_t>{reinterpret_cast<const int16_t *>(samples) + start},
                   lane, into);
    else if (is_plain && clip.dtype == COLLATE_FLOAT32)
        make_frame(gram, inner_reader<float>{reinterpret_cast<const float *>(samples) + start},
                   lane, into);
    else
        make_frame(gram, any_reader{gram, samples, clip.dtype, start, length, clip.noise_key}, lane,
                   into);
}

} // namespace

cudaError_t frames_load(void) {
    return load_kernel(frames_kernel);
}

cudaError_t frames_launch(const transform_job *job, int64_t first, int count, cudaStream_t stream) {
    return launch(frames_kernel, blocks_for(count, WARPS), THREADS, 0, stream, *job, first, count);
}
