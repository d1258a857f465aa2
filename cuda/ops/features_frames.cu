// Cuts a chunk of frames out of the stored samples, and windows them for the FFT.
// A warp makes a frame. Only those at a clip's ends, or with dither, look at each sample's place.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, WARPS = THREADS / WARP;

// The samples of a frame that lies within its clip and has no dither.
template <class Sample>
struct inner_reader {
    static constexpr int POINTS = 4; // whose loads are issued before the first is used
    const Sample *samples;

    __device__ __forceinline__ float at(int i) const {
        constexpr float SCALE = sizeof(Sample) == sizeof(int16_t) ? 1 / AUDIO_FULL_SCALE : 1;
        return static_cast<float>(__ldg(samples + i)) * SCALE;
    }
    // The sample that comes before it in the clip.
    __device__ __forceinline__ float before(int i) const {
        return at(i - 1);
    }
};

struct any_reader {
    static constexpr int POINTS = 1;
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

// Indices are clamped and not tested, so that no branch stands between two loads.
template <class Reader>
__device__ __forceinline__ float frame_mean(const Reader &reader, int length, int lane) {
    float sum = 0;
    KEEP_LOOP
    for (int first = lane; first < length; first += 2 * Reader::POINTS * WARP) {
        UNROLL
        for (int i = first; i < first + 2 * Reader::POINTS * WARP; i += WARP) {
            float value = reader.at(i < length ? i : 0);
            sum += i < length ? value : 0;
        }
    }
    UNROLL
    for (int apart = WARP / 2; apart > 0; apart /= 2)
        sum += __shfl_xor_sync(~0u, sum, apart);
    return sum / static_cast<float>(length);
}

enum class emphasis { none, of_clip, of_frame };

template <emphasis Emphasis, class Reader>
__device__ __forceinline__ float windowed(const spectrogram &gram, const Reader &reader, int index,
                                          float mean) {
    int i = index < gram.win_length ? index : 0;
    float value = reader.at(i) - mean;
    if constexpr (Emphasis == emphasis::of_frame)
        value -= gram.preemphasis * (reader.at(i > 0 ? i - 1 : 0) - mean);
    if constexpr (Emphasis == emphasis::of_clip)
        value -= gram.preemphasis * reader.before(i);
    value *= __ldg(gram.window + i);
    return index < gram.win_length ? value : 0;
}

template <emphasis Emphasis, class Reader>
__device__ __forceinline__ void make_frame(const spectrogram &gram, const Reader &reader, int lane,
                                           float2 *into) {
    float mean = Emphasis == emphasis::of_frame ? frame_mean(reader, gram.win_length, lane) : 0;
    int points = spectrogram_points(&gram);
    bool paired = gram.n_fft % 2 == 0;
    KEEP_LOOP
    for (int first = lane; first < points; first += Reader::POINTS * WARP) {
        float2 made[Reader::POINTS];
        UNROLL
        for (int i = 0; i < Reader::POINTS; i++) {
            int point = first + i * WARP;
            made[i] = {windowed<Emphasis>(gram, reader, paired ? 2 * point : point, mean),
                       windowed<Emphasis>(gram, reader, paired ? 2 * point + 1 : gram.n_fft, mean)};
        }
        UNROLL
        for (int i = 0; i < Reader::POINTS; i++)
            if (first + i * WARP < points)
                __stwb(into + first + i * WARP, made[i]);
    }
}

template <emphasis Emphasis>
__global__ void __launch_bounds__(THREADS)
    frames_kernel(const __grid_constant__ op_job job, int64_t first, int count) {
    const spectrogram &gram = job.gram;
    int lane = static_cast<int>(threadIdx.x % WARP);
    int slot = static_cast<int>(blockIdx.x * WARPS + threadIdx.x / WARP);
    if (slot >= count)
        return;
    const clip_row clip = job.clips[row_of_frame(job, first + slot)];
    const char *samples = clip.source;
    int64_t start = gram.first + (first + slot - clip.frames_before) * gram.hop;
    int64_t length = framing_length(&gram, clip.length);
    float2 *into = job.points + int64_t{slot} * spectrogram_points(&gram);
    bool is_plain = start > 0 && start + gram.win_length <= length && gram.dither == 0;
    if (is_plain && clip.dtype == COLLATE_INT16)
        make_frame<Emphasis>(
            gram, inner_reader<int16_t>{reinterpret_cast<const int16_t *>(samples) + start}, lane,
            into);
    else if (is_plain && clip.dtype == COLLATE_FLOAT32)
        make_frame<Emphasis>(gram,
                             inner_reader<float>{reinterpret_cast<const float *>(samples) + start},
                             lane, into);
    else
        make_frame<Emphasis>(
            gram, any_reader{gram, samples, clip.dtype, start, length, clip.noise_key}, lane, into);
}

auto kernel_for(const spectrogram &gram) {
    return gram.per_frame          ? frames_kernel<emphasis::of_frame>
           : gram.preemphasis != 0 ? frames_kernel<emphasis::of_clip>
                                   : frames_kernel<emphasis::none>;
}

} // namespace

cudaError_t frames_load(const spectrogram *gram) {
    return load_kernel(kernel_for(*gram));
}

cudaError_t frames_launch(const op_job *job, int64_t first, int count, cudaStream_t stream) {
    return launch(kernel_for(job->gram), blocks_for(count, WARPS), THREADS, 0, stream, *job, first,
                  count);
}
