// Making 16 bytes of output from stored elements at any alignment.
//
// A padded row starts anywhere within a vector, so its source is almost never aligned for the
// output's vectors. Each thread loads the aligned vectors that cover its elements, and shifts.
// The extra one is its neighbour's first, and comes from the L1 cache.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "base/element.h"

#ifdef __CUDACC__
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define KEEP_LOOP _Pragma("unroll 1")
#else
#define UNROLL
#define UNROLL_BY_4
#define KEEP_LOOP
#endif

template <collate_dtype Type>
constexpr int size_of =
    Type == COLLATE_BOOL || Type == COLLATE_INT8 || Type == COLLATE_UINT8        ? 1
    : Type == COLLATE_INT32 || Type == COLLATE_UINT32 || Type == COLLATE_FLOAT32 ? 4
    : Type == COLLATE_INT64 || Type == COLLATE_UINT64 || Type == COLLATE_FLOAT64 ? 8
                                                                                 : 2;

// Elements in one vector.
template <collate_dtype Type>
constexpr int lanes_of = 16 / size_of<Type>;

__device__ __forceinline__ uint64_t load_element(const char *source, collate_dtype from) {
    switch (dtype_size(from)) {
    case 1: return __ldg(reinterpret_cast<const uint8_t *>(source));
    case 2: return __ldg(reinterpret_cast<const uint16_t *>(source));
    case 4: return __ldg(reinterpret_cast<const uint32_t *>(source));
    default: return __ldg(reinterpret_cast<const uint64_t *>(source));
    }
}

template <int Words>
__device__ __forceinline__ void load_aligned(const char *source, uint32_t *words) {
    if constexpr (Words == 2) {
        uint2 pair = __ldg(reinterpret_cast<const uint2 *>(source));
        words[0] = pair.x, words[1] = pair.y;
    } else {
        uint4 quad = __ldg(reinterpret_cast<const uint4 *>(source));
        words[0] = quad.x, words[1] = quad.y, words[2] = quad.z, words[3] = quad.w;
    }
}

// Every index is a constant once the loops are unrolled, which keeps the words in registers.
template <int Words>
struct window {
    static constexpr int CHUNK = Words < 4 ? Words : 4; // NOLINT(bugprone-branch-clone)
    uint32_t words[Words + CHUNK] = {};
    unsigned skew;

    // The last chunk is read only if it holds wanted bytes, so no read leaves the row's vectors.
    __device__ __forceinline__ void load(const char *source) {
        skew = static_cast<unsigned>(reinterpret_cast<uintptr_t>(source) % (4 * CHUNK));
        UNROLL
        for (int i = 0; i <= Words; i += CHUNK)
            if (i < Words || skew != 0)
                load_aligned<CHUNK>(source - skew + 4 * i, words + i);
    }

    __device__ __forceinline__ void align() {
        if constexpr (CHUNK == 4) {
            UNROLL
            for (int i = 0; i < Words + 2; i++)
                words[i] = skew & 8 ? words[i + 2] : words[i];
        }
        UNROLL
        for (int i = 0; i < Words + 1; i++)
            words[i] = skew & 4 ? words[i + 1] : words[i];
        UNROLL
        for (int i = 0; i < Words; i++)
            words[i] = __funnelshift_r(words[i], words[i + 1], 8 * (skew & 3));
    }
};

// These two agree with element_convert, but use the conversion instructions.
template <collate_dtype From>
__device__ __forceinline__ float float_at(const uint32_t *words, int i, float scale) {
    if constexpr (From == COLLATE_FLOAT64) {
        return element_as_float(uint64_t{words[2 * i + 1]} << 32 | words[2 * i], From);
    } else if constexpr (From == COLLATE_FLOAT32) {
        return float_from_bits(words[i]);
    } else {
        auto bits = static_cast<uint16_t>(words[i / 2] >> 16 * (i % 2));
        if constexpr (From == COLLATE_FLOAT16)
            return __half2float(__ushort_as_half(bits));
        else
            return From == COLLATE_INT16 ? element_as_float(bits, From) * scale
                                         : element_as_float(bits, From);
    }
}

// Before CUDA 12.2, __bfloat16_as_ushort exists only from sm_80.
template <collate_dtype To>
__device__ __forceinline__ uint32_t short_bits(float value) {
    return To == COLLATE_FLOAT16 ? __half_as_ushort(__float2half_rn(value))
                                 : __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
}

template <collate_dtype From, collate_dtype To>
__device__ __forceinline__ uint32_t word_at(const uint32_t *words, int i, float scale) {
    if constexpr (From == To)
        return words[i];
    else if constexpr (To == COLLATE_FLOAT32)
        return float_to_bits(float_at<From>(words, i, scale));
    else
        return short_bits<To>(float_at<From>(words, 2 * i, scale)) |
               short_bits<To>(float_at<From>(words, 2 * i + 1, scale)) << 16;
}

// Writes `Count` vectors, `Stride` vectors apart. All loads are issued before the first is used.
template <collate_dtype From, collate_dtype To, int Count, int Stride>
__device__ __forceinline__ void convert_vectors(uint4 *out, const char *source, float scale) {
    constexpr int BYTES = lanes_of<To> * size_of<From>;
    window<BYTES / 4> windows[Count];
    UNROLL
    for (int i = 0; i < Count; i++)
        windows[i].load(source + i * Stride * BYTES);
    UNROLL
    for (int i = 0; i < Count; i++) {
        windows[i].align();
        const uint32_t *words = windows[i].words;
        __stwb(out + i * Stride,
               uint4{word_at<From, To>(words, 0, scale), word_at<From, To>(words, 1, scale),
                     word_at<From, To>(words, 2, scale), word_at<From, To>(words, 3, scale)});
    }
}

// False if this pair of types has no vector code. float64 has it only one vector at a time:
// its wide windows would cost every other type its occupancy.
template <collate_dtype To, int Count, int Stride>
__device__ __forceinline__ bool try_vectors(uint4 *out, const char *source, collate_dtype from,
                                            bool audio) {
    float scale = audio ? 1 / AUDIO_FULL_SCALE : 1;
    if (from == To) {
        convert_vectors<To, To, Count, Stride>(out, source, scale);
        return true;
    }
    if constexpr (To == COLLATE_FLOAT32 || To == COLLATE_FLOAT16 || To == COLLATE_BFLOAT16) {
        switch (from) {
#define CASE(From)                                                                                 \
    case From: convert_vectors<From, To, Count, Stride>(out, source, scale); return true
            CASE(COLLATE_INT16);
            CASE(COLLATE_FLOAT16);
            CASE(COLLATE_BFLOAT16);
            CASE(COLLATE_FLOAT32);
#undef CASE
        default: break;
        }
        if constexpr (Count == 1) {
            if (from == COLLATE_FLOAT64) {
                convert_vectors<COLLATE_FLOAT64, To, 1, Stride>(out, source, scale);
                return true;
            }
        }
    }
    return false;
}
