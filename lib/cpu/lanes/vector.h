/* Vectors of the widest kind that this file is being compiled for. */
#pragma once

#include <string.h>

#include "cpu/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef double dvec __attribute__((vector_size(8 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits_vec __attribute__((vector_size(4 * LANES)));

typedef struct {
    vec re, im;
} cvec;

INLINE vec load(const float *values) {
    vec loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

INLINE void store(float *into, vec values) {
    memcpy(into, &values, sizeof values);
}

INLINE vec splat(float value) {
    return value - (vec){0};
}

/* Keeps a product from being fused with the sum that it goes into. */
INLINE vec rounded(vec value) {
#ifdef __AVX2__
    __asm__("" : "+v"(value));
#elif defined(__aarch64__)
    __asm__("" : "+w"(value));
#endif
    return value;
}

INLINE ivec lane_numbers(void) {
    ivec numbers;
    for (int i = 0; i < LANES; i++)
        numbers[i] = i;
    return numbers;
}

INLINE vec pick(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* A NaN in `value` stays. */
INLINE vec at_least(vec value, vec floor) {
#if LANES == 16
    return _mm512_max_ps(floor, value);
#elif LANES == 8
    return _mm256_max_ps(floor, value);
#else
    return pick(value < floor, floor, value);
#endif
}

INLINE vec sum_of_four(const vec *x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

INLINE vec square_root(vec value) {
    for (int i = 0; i < LANES; i++)
        value[i] = __builtin_sqrtf(value[i]);
    return value;
}

/* For normal positive numbers; an infinity or a NaN gives NaN. */
INLINE vec logarithm(vec value) {
    const int32_t root_half = 0x3f3504f3; /* the mantissa goes from there to the root of 2 */
    ivec exponent = ((ivec)value - root_half) >> 23;
    vec mantissa = (vec)((ivec)value - exponent * (1 << 23));
    vec s = (mantissa - 1) / (mantissa + 1), s2 = s * s; /* the series of 2 atanh(s) */
    vec series = 2 + s2 * (2 / 3.0f + s2 * (2 / 5.0f + s2 * (2 / 7.0f)));
    return __builtin_convertvector(exponent, vec) * 0.69314718f + (s * series + value * 0);
}

/* exp(-2 pi i * turns), for turns from -1 to 1. */
INLINE cvec unit_root(vec turns) {
    ivec quarter = __builtin_convertvector(turns * 4 + 4.5f, ivec) - 4;
    vec x = (turns - __builtin_convertvector(quarter, vec) * 0.25f) * 6.2831853f, x2 = x * x;
    vec sine = x + x * x2 * (-1 / 6.0f + x2 * (1 / 120.0f + x2 * (-1 / 5040.0f + x2 / 362880.0f)));
    vec cosine = 1 + x2 * (-0.5f + x2 * (1 / 24.0f + x2 * (-1 / 720.0f + x2 * (1 / 40320.0f))));
    ivec odd = (quarter & 1) != 0;
    vec re = pick(odd, -sine, cosine), im = pick(odd, -cosine, -sine);
    ivec sign = ((quarter & 2) != 0) & INT32_MIN;
    return (cvec){(vec)((ivec)re ^ sign), (vec)((ivec)im ^ sign)};
}

INLINE cvec add(cvec a, cvec b) {
    return (cvec){a.re + b.re, a.im + b.im};
}

INLINE cvec subtract(cvec a, cvec b) {
    return (cvec){a.re - b.re, a.im - b.im};
}

INLINE cvec multiply(cvec a, cvec b) {
    return (cvec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

INLINE cvec scale(cvec a, float factor) {
    return (cvec){a.re * factor, a.im * factor};
}

INLINE cvec conjugate(cvec a) {
    return (cvec){a.re, -a.im};
}

INLINE cvec times_minus_i(cvec a) {
    return (cvec){a.im, -a.re};
}

INLINE cvec root_at(const float *roots, int64_t index) {
    return (cvec){splat(roots[2 * index]), splat(roots[2 * index + 1])};
}

INLINE vec power_of(cvec a) {
    return a.re * a.re + a.im * a.im;
}

/* Four floats from each of the rows 0, 4, 8 and so on. Loads move data between the quarters of a
 * vector for nothing, where shuffles would be slow. */
INLINE vec load_quarters(const float *values, int64_t stride) {
#if LANES == 16
    __m512 all = _mm512_castps128_ps512(_mm_loadu_ps(values));
    all = _mm512_mask_broadcast_f32x4(all, 0x00f0, _mm_loadu_ps(values + 4 * stride));
    all = _mm512_mask_broadcast_f32x4(all, 0x0f00, _mm_loadu_ps(values + 8 * stride));
    return _mm512_mask_broadcast_f32x4(all, 0xf000, _mm_loadu_ps(values + 12 * stride));
#elif LANES == 8
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(values)),
                                _mm_loadu_ps(values + 4 * stride), 1);
#else
    (void)stride;
    return load(values);
#endif
}

/* Within each quarter: two lanes of `a`, then two of `b`; the even ones, or the odd ones. */
INLINE vec alternate_lanes(vec a, vec b, bool odd) {
#if LANES == 16
    return odd ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_ps(a, b, 0x88);
#elif LANES == 8
    return odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
#else
    return (vec){a[odd], a[2 + odd], b[odd], b[2 + odd]};
#endif
}

/* Lane l of columns[j] becomes values[l * stride + j]. */
INLINE void load_four_columns(const float *values, int64_t stride, vec columns[4]) {
    vec a = load_quarters(values, stride), b = load_quarters(values + stride, stride);
    vec c = load_quarters(values + 2 * stride, stride);
    vec d = load_quarters(values + 3 * stride, stride);
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        vec top = alternate_lanes(a, b, odd), bottom = alternate_lanes(c, d, odd);
        columns[odd] = alternate_lanes(top, bottom, false);
        columns[2 + odd] = alternate_lanes(top, bottom, true);
    }
}

/* A square of LANES by LANES floats. */
INLINE void transpose(const float *values, int64_t stride, float *into, int64_t into_stride) {
    UNROLL
    for (int j = 0; j < LANES; j += 4) {
        vec columns[4];
        load_four_columns(values + j, stride, columns);
        UNROLL
        for (int i = 0; i < 4; i++)
            store(into + (j + i) * into_stride, columns[i]);
    }
}
