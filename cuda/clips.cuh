// What the kernels of ops share: finding a frame's row, and reading and writing one value.
#pragma once

#include "kernels.h"

#include "backend/framing.h"
#include "launch.cuh"
#include "vector.cuh"

// The last row that begins in time is not empty.
__device__ __forceinline__ int row_of_frame(const op_job &job, int64_t frame) {
    int low = 0, high = static_cast<int>(job.op.row_count);
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (__ldg(&job.clips[middle].frames_before) <= frame)
            low = middle;
        else
            high = middle;
    }
    return low;
}

__device__ __forceinline__ float load_float(const char *values, int64_t dtype, int64_t index) {
    auto from = static_cast<collate_dtype>(dtype);
    if (from == COLLATE_FLOAT32)
        return __ldg(reinterpret_cast<const float *>(values) + index);
    return element_as_float(load_element(values + index * dtype_size(from), from), from);
}

__device__ __forceinline__ float load_sample(const char *samples, int64_t dtype, int64_t index) {
    if (dtype == COLLATE_INT16)
        return static_cast<float>(__ldg(reinterpret_cast<const int16_t *>(samples) + index)) *
               (1 / AUDIO_FULL_SCALE);
    return load_float(samples, dtype, index);
}

__device__ __forceinline__ const op_term *terms_of(const op_job &job, int64_t row) {
    return reinterpret_cast<const op_term *>(job.stage + job.clips[row].terms_at);
}

// With zeros beyond its ends.
__device__ __forceinline__ float load_channel(const op_term &audio, int channel, int64_t step) {
    if (step < 0 || step >= audio.length)
        return 0;
    return load_sample(audio.source, audio.dtype, step * audio.channels + channel);
}

// Gives every thread of the block the same result, in an order that is always the same.
template <int Threads, class T, class Join>
__device__ __forceinline__ T join_block(T *shared, T own, Join join) {
    int thread = static_cast<int>(threadIdx.x);
    __syncthreads();
    shared[thread] = own;
    for (int apart = Threads / 2; apart > 0; apart /= 2) {
        __syncthreads();
        if (thread < apart)
            shared[thread] = join(shared[thread], shared[thread + apart]);
    }
    __syncthreads();
    return shared[0];
}

// The output of such an op is always of a float type.
__device__ __forceinline__ void store_bits(const op_call &op, int64_t at, uint64_t bits) {
    if (op.dtype == COLLATE_FLOAT32)
        __stwb(static_cast<uint32_t *>(op.out) + at, static_cast<uint32_t>(bits));
    else if (op.dtype == COLLATE_FLOAT64)
        __stwb(static_cast<uint64_t *>(op.out) + at, bits);
    else
        __stwb(static_cast<uint16_t *>(op.out) + at, static_cast<uint16_t>(bits));
}

__device__ __forceinline__ void store_float(const op_call &op, int64_t at, float value) {
    store_bits(op, at,
               op.dtype == COLLATE_FLOAT32   ? float_to_bits(value)
               : op.dtype == COLLATE_FLOAT64 ? double_to_bits(value)
               : op.dtype == COLLATE_FLOAT16 ? short_bits<COLLATE_FLOAT16>(value)
                                             : short_bits<COLLATE_BFLOAT16>(value));
}

// What is worked out once for a frame, and then serves each of its bins.
struct frame_note {
    int64_t place; // in the output
    const frame_span *freq_masks;
    int freq_mask_count;
    bool is_masked;
};

__device__ __forceinline__ frame_note note_frame(const op_job &job, int row, int64_t frame) {
    const clip_row &clip = job.clips[row];
    const auto *masks = reinterpret_cast<const frame_span *>(job.stage + clip.spans_at);
    frame_note note{frame_place(&job.op, row, job.rows[row].begin, frame),
                    masks + job.steps.time_masks,
                    frame < clip.own_frames ? job.steps.freq_masks : 0, false};
    for (int i = 0; i < job.steps.time_masks; i++)
        note.is_masked |= frame >= masks[i].first && frame - masks[i].first < masks[i].count;
    return note;
}

// The last frame edits: normalising by `moments` if there are any, masking and the cast.
__device__ __forceinline__ void emit(const op_job &job, const frame_note &note, int bin,
                                     float value, const float *moments, float mask_value) {
    if (moments)
        value = (value - __ldg(moments + bin)) * __ldg(moments + job.op.width + bin);
    bool is_masked = note.is_masked;
    for (int i = 0; i < note.freq_mask_count; i++)
        is_masked |= bin >= note.freq_masks[i].first &&
                     bin - note.freq_masks[i].first < note.freq_masks[i].count;
    store_float(job.op, note.place + bin, is_masked ? mask_value : value);
}
