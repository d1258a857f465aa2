// Edits frames that lie in memory, stored or computed; see `frame_edits` in backend/op.h.
// Sums are taken in an order that depends on the record alone, with no atomics.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int MOMENT_BINS = 8, MOMENT_LANES = THREADS / MOMENT_BINS; // of a block
constexpr int FRAMES = 32;                                           // of a block that edits

struct record_view {
    const char *values;
    int64_t dtype;
    float floor = -INFINITY;

    __device__ __forceinline__ record_view(const op_job &job, int row) {
        const clip_row &clip = job.clips[row];
        values = job.frames
                     ? reinterpret_cast<char *>(job.frames + clip.frames_before * job.op.width)
                     : clip.source;
        dtype = job.frames ? int64_t{COLLATE_FLOAT32} : clip.dtype;
    }
    __device__ __forceinline__ void find_floor(const op_job &job, int64_t row) {
        for (int i = 0; job.steps.range != 0 && i < PEAK_SLICES; i++)
            floor = fmaxf(floor, __ldg(job.peaks + row * PEAK_SLICES + i) - job.steps.range);
    }
    __device__ __forceinline__ float at(int64_t index) const {
        float value = load_float(values, dtype, index);
        return value < floor ? floor : value;
    }
};

__global__ void __launch_bounds__(THREADS) peaks_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(float, peaks);
    int row = static_cast<int>(blockIdx.x / PEAK_SLICES), thread = static_cast<int>(threadIdx.x);
    const record_view record(job, row);
    int64_t count = job.clips[row].frames * job.op.width;
    float peak = -INFINITY;
    for (int64_t i = blockIdx.x % PEAK_SLICES * THREADS + threadIdx.x; i < count;
         i += int64_t{PEAK_SLICES} * THREADS)
        peak = fmaxf(peak, record.at(i));
    peak = join_block<THREADS>(peaks, peak, [](float a, float b) { return fmaxf(a, b); });
    if (thread == 0)
        __stwb(job.peaks + blockIdx.x, peak);
}

// Where the type is a constant, the loads of the unrolled loop go out together.
__device__ __forceinline__ double2 sum_offsets(record_view record, int64_t dtype, int64_t first,
                                               int64_t end, int64_t stride, float origin) {
    record.dtype = dtype;
    double2 sums{0, 0};
    UNROLL_BY_4
    for (int64_t at = first; at < end; at += stride) {
        double offset = record.at(at) - origin;
        sums = {sums.x + offset, sums.y + offset * offset};
    }
    return sums;
}

// Sums are taken from the first frame, so that a constant bin has no deviation at all.
__global__ void __launch_bounds__(THREADS)
    moments_kernel(const __grid_constant__ op_job job, unsigned blocks_per_row) {
    DYNAMIC_SHARED(double2, sums);
    int row = static_cast<int>(blockIdx.x / blocks_per_row), thread = static_cast<int>(threadIdx.x);
    int64_t width = job.op.width, frames = job.clips[row].own_frames;
    int64_t bin = blockIdx.x % blocks_per_row * MOMENT_BINS + threadIdx.x % MOMENT_BINS;
    record_view record(job, row);
    record.find_floor(job, row);
    float origin = bin < width && frames > 0 ? record.at(bin) : 0;
    int64_t first = thread / MOMENT_BINS * width + bin, end = bin < width ? frames * width : 0;
    sums[thread] =
        record.dtype == COLLATE_FLOAT32
            ? sum_offsets(record, COLLATE_FLOAT32, first, end, MOMENT_LANES * width, origin)
            : sum_offsets(record, record.dtype, first, end, MOMENT_LANES * width, origin);
    __syncthreads();
    if (thread >= MOMENT_BINS || bin >= width)
        return;
    double sum = 0, squares = 0;
    for (int other = thread; other < THREADS; other += MOMENT_BINS) {
        sum += sums[other].x;
        squares += sums[other].y;
    }
    float2 found;
    edits_moments(origin, sum, squares, frames, &found.x, &found.y);
    __stwb(job.moments + 2 * width * row + bin, found.x);
    __stwb(job.moments + 2 * width * row + width + bin, job.steps.keeps_scale ? 1.0f : found.y);
}

__device__ __forceinline__ float mask_value_of(const op_job &job, int64_t row) {
    if (!job.steps.masks_with_mean)
        return job.steps.mask_value;
    double sum = 0;
    for (int64_t bin = threadIdx.x % WARP; bin < job.op.width; bin += WARP)
        sum += __ldg(job.moments + 2 * job.op.width * row + bin);
    for (int apart = WARP / 2; apart > 0; apart /= 2)
        sum += __shfl_xor_sync(~0u, sum, apart);
    return static_cast<float>(sum / static_cast<double>(job.op.width));
}

// A warp finds one frame's mean, and 1 over its deviation.
__device__ __forceinline__ float2 measure_frame(const record_view &record, int64_t first,
                                                int width) {
    float origin = record.at(first);
    double2 sums =
        sum_offsets(record, record.dtype, first + threadIdx.x % WARP, first + width, WARP, origin);
    for (int apart = WARP / 2; apart > 0; apart /= 2) {
        sums.x += __shfl_xor_sync(~0u, sums.x, apart);
        sums.y += __shfl_xor_sync(~0u, sums.y, apart);
    }
    float2 found;
    edits_moments(origin, sums.x, sums.y, width, &found.x, &found.y);
    return found;
}

struct edit_note {
    frame_note frame;
    warp_source from;
    float2 own; // with by_frame
};

// With no number of blocks, ptxas spills to fit more.
__global__ void __launch_bounds__(THREADS, 4)
    edits_kernel(const __grid_constant__ op_job job, unsigned blocks_per_row) {
    DYNAMIC_SHARED(edit_note, notes);
    const op_call &op = job.op;
    int row = static_cast<int>(blockIdx.x / blocks_per_row), thread = static_cast<int>(threadIdx.x);
    int width = static_cast<int>(op.width);
    int64_t first = int64_t{blockIdx.x % blocks_per_row} * FRAMES;
    int64_t filled = job.rows[row].count - first * width, made = job.clips[row].frames - first;
    int64_t left = op.layout == LAYOUT_PACKED ? filled : op.span - first * width;
    if (thread < FRAMES) {
        notes[thread].frame = note_frame(job, row, first + thread);
        notes[thread].from = warp_source_of(&job.clips[row], first + thread);
    }
    record_view record(job, row);
    record.find_floor(job, row);
    for (int frame = thread / WARP; job.steps.by_frame && frame < FRAMES && frame < made;
         frame += THREADS / WARP) {
        float2 own = measure_frame(record, (first + frame) * width, width);
        if (thread % WARP == 0)
            notes[frame].own = own;
    }
    const float *moments =
        job.steps.by_record ? job.moments + 2 * op.width * row : job.steps.moments;
    float mask_value = mask_value_of(job, row);
    __syncthreads();
    for (int i = thread; i < FRAMES * width && i < left; i += THREADS) {
        int frame = i / width, bin = i - frame * width;
        const edit_note &note = notes[frame];
        if (i >= filled) {
            store_bits(op, note.frame.place + bin, op.pad_bits);
            continue;
        }
        float value = frame < made ? record.at(note.from.below * width + bin)
                                   : fmaxf(job.steps.silence, record.floor);
        if (note.from.share != 0)
            value += note.from.share * (record.at(note.from.above * width + bin) - value);
        if (job.steps.by_frame)
            value = (value - note.own.x) * note.own.y;
        emit(job, note.frame, bin, value, moments, mask_value);
    }
}

} // namespace

cudaError_t edits_load(void) {
    CUDA_TRY(load_kernel(peaks_kernel));
    CUDA_TRY(load_kernel(moments_kernel));
    return load_kernel(edits_kernel);
}

cudaError_t edits_launch(const op_job *job, cudaStream_t stream) {
    int64_t rows = job->op.row_count;
    unsigned bin_blocks = blocks_for(job->op.width, MOMENT_BINS);
    unsigned frame_blocks = blocks_for(job->op.span, FRAMES * job->op.width);
    if (job->steps.range != 0)
        CUDA_TRY(launch(peaks_kernel, grid_of(rows, PEAK_SLICES), THREADS, THREADS * sizeof(float),
                        stream, *job));
    if (edits_need_moments(&job->steps))
        CUDA_TRY(launch(moments_kernel, grid_of(rows, bin_blocks), THREADS,
                        THREADS * sizeof(double2), stream, *job, bin_blocks));
    return launch(edits_kernel, grid_of(rows, frame_blocks), THREADS, FRAMES * sizeof(edit_note),
                  stream, *job, frame_blocks);
}
