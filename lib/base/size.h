/* Arithmetic on sizes that cannot wrap: it sticks at SIZE_HUGE, which fails every later bound. */
#pragma once

#include <stdint.h>

#define SIZE_HUGE INT64_MAX
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t size_add(int64_t a, int64_t b) {
    int64_t sum;
    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? SIZE_HUGE : sum;
}

static inline int64_t size_mul(int64_t a, int64_t b) {
    int64_t product;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? SIZE_HUGE : product;
}

static inline int64_t size_ceil_div(int64_t size, int64_t unit) {
    return size / unit + (size % unit != 0);
}

static inline int64_t size_round_up(int64_t size, int64_t unit) {
    return size_mul(size_ceil_div(size, unit), unit);
}

static inline int64_t size_product(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product = size_mul(product, sizes[i]);
    return product;
}

static inline int64_t size_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t size_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
