/* What it means to convert one element, for the CPU and the CUDA kernels alike.
 *
 * An element travels as its bits, in the low end of a uint64_t. Conversions are PyTorch's: floats
 * round to nearest even, the 16-bit ones by way of float32, and integers wrap. Float to integer,
 * which PyTorch leaves undefined out of range, truncates and saturates, with NaN as 0. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/dtype.h"

#define AUDIO_FULL_SCALE 32768.0f

SHARED_INLINE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED_INLINE float float_from_half(uint32_t half) {
    uint32_t sign = (half & 0x8000u) << 16, rest = half & 0x7fffu;
    if (rest >= 0x7c00u)
        return float_from_bits(sign | 0x7f800000u | rest << 13);
    if (rest < 0x400u)
        return float_from_bits(sign | float_to_bits((float)rest / 16777216.0f));
    return float_from_bits(sign | ((rest << 13) + (112u << 23)));
}

SHARED_INLINE uint32_t float_to_half(float value) {
    uint32_t bits = float_to_bits(value);
    uint32_t sign = bits >> 16 & 0x8000u, rest = bits & 0x7fffffffu;
    if (rest > 0x7f800000u)
        return sign | 0x7e00u;
    if (rest >= 143u << 23)
        return sign | 0x7c00u;
    if (rest < 113u << 23) /* subnormal: beside 0.5, a float's last place is a half's */
        return sign | (float_to_bits(float_from_bits(rest) + 0.5f) & 0x7ffu);
    return sign | (rest - (112u << 23) + 0xfffu + (rest >> 13 & 1u)) >> 13;
}

SHARED_INLINE uint32_t float_to_bfloat(float value) {
    uint32_t bits = float_to_bits(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return 0x7fc0u;
    return (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

/* For any type but the floats; a uint64 keeps its bits. */
SHARED_INLINE int64_t element_as_integer(uint64_t bits, collate_dtype from) {
    switch (from) {
    case COLLATE_BOOL: return bits != 0;
    case COLLATE_INT8: return (int8_t)bits;
    case COLLATE_INT16: return (int16_t)bits;
    case COLLATE_INT32: return (int32_t)bits;
    default: return (int64_t)bits;
    }
}

SHARED_INLINE double double_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE uint64_t double_to_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED_INLINE float element_as_float(uint64_t bits, collate_dtype from) {
    switch (from) {
    case COLLATE_INT16: return (float)(int16_t)bits;
    case COLLATE_UINT64: return (float)bits;
    case COLLATE_FLOAT16: return float_from_half((uint32_t)bits);
    case COLLATE_BFLOAT16: return float_from_bits((uint32_t)bits << 16);
    case COLLATE_FLOAT32: return float_from_bits((uint32_t)bits);
    case COLLATE_FLOAT64: return (float)double_from_bits(bits);
    default: return (float)element_as_integer(bits, from);
    }
}

SHARED_INLINE double element_as_double(uint64_t bits, collate_dtype from) {
    if (from == COLLATE_FLOAT64)
        return double_from_bits(bits);
    if (dtype_is_float(from))
        return (double)element_as_float(bits, from);
    return from == COLLATE_UINT64 ? (double)bits : (double)element_as_integer(bits, from);
}

SHARED_INLINE uint64_t element_saturate(double value, collate_dtype to) {
    bool has_sign = dtype_is_signed(to);
    uint64_t largest = UINT64_MAX >> (64 - 8 * dtype_size(to) + has_sign);
    if (value >= (double)largest)
        return largest;
    if (value > 0)
        return (uint64_t)value;
    if (!has_sign || !(value < 0))
        return 0;
    return value <= -(double)largest - 1 ? ~largest : (uint64_t)(int64_t)value;
}

/* With `audio`, int16 stands for value / 32768 on either side. Bits above `to`'s size are junk. */
SHARED_INLINE uint64_t element_convert(uint64_t bits, collate_dtype from, collate_dtype to,
                                       bool audio) {
    if (from == to)
        return bits;
    float scale = audio && from == COLLATE_INT16 ? 1 / AUDIO_FULL_SCALE : 1.0f;
    switch (to) {
    case COLLATE_BOOL: return element_as_double(bits, from) != 0;
    case COLLATE_FLOAT16: return float_to_half(element_as_float(bits, from) * scale);
    case COLLATE_BFLOAT16: return float_to_bfloat(element_as_float(bits, from) * scale);
    case COLLATE_FLOAT32: return float_to_bits(element_as_float(bits, from) * scale);
    case COLLATE_FLOAT64: return double_to_bits(element_as_double(bits, from) * (double)scale);
    default: break;
    }
    if (!dtype_is_float(from))
        return (uint64_t)element_as_integer(bits, from);
    double value = element_as_double(bits, from);
    if (audio && to == COLLATE_INT16)
        value = rint(value * (double)AUDIO_FULL_SCALE);
    return element_saturate(value, to);
}
