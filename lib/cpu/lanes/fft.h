/* One FFT in each lane. */
#pragma once

#include "cpu/lanes/vector.h"

INLINE void butterfly_2(cvec *a, cvec *b) {
    cvec sum = add(*a, *b);
    *b = subtract(*a, *b);
    *a = sum;
}

/* a + (-i) b and a - (-i) b, with no negation. */
INLINE void butterfly_2_turned(cvec a, cvec b, cvec *plus, cvec *minus) {
    *plus = (cvec){a.re + b.im, a.im - b.re};
    *minus = (cvec){a.re - b.im, a.im + b.re};
}

INLINE void butterfly_3(cvec *x) {
    butterfly_2(&x[1], &x[2]);
    cvec middle = subtract(x[0], scale(x[1], 0.5f));
    x[0] = add(x[0], x[1]);
    butterfly_2_turned(middle, scale(x[2], 0.8660254f), &x[1], &x[2]);
}

INLINE void butterfly_4(cvec *x) {
    butterfly_2(&x[0], &x[2]);
    butterfly_2(&x[1], &x[3]);
    cvec sum = x[1];
    butterfly_2_turned(x[2], x[3], &x[1], &x[3]);
    x[2] = subtract(x[0], sum);
    x[0] = add(x[0], sum);
}

INLINE void butterfly_5(cvec *x) {
    const float cos1 = 0.30901699f, cos2 = -0.80901699f, sin1 = 0.95105652f, sin2 = 0.58778525f;
    butterfly_2(&x[1], &x[4]);
    butterfly_2(&x[2], &x[3]);
    cvec near = add(add(x[0], scale(x[1], cos1)), scale(x[2], cos2));
    cvec far = add(add(x[0], scale(x[1], cos2)), scale(x[2], cos1));
    cvec near_turned = add(scale(x[4], sin1), scale(x[3], sin2));
    cvec far_turned = subtract(scale(x[4], sin2), scale(x[3], sin1));
    x[0] = add(x[0], add(x[1], x[2]));
    butterfly_2_turned(near, near_turned, &x[1], &x[4]);
    butterfly_2_turned(far, far_turned, &x[2], &x[3]);
}

INLINE void butterfly_8(cvec *x) {
    cvec even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even);
    butterfly_4(odd);
    odd[1] = scale(add(odd[1], times_minus_i(odd[1])), 0.70710678f);
    odd[3] = scale(add(odd[3], times_minus_i(odd[3])), 0.70710678f);
    UNROLL
    for (int k = 0; k < 2; k++) {
        x[k] = add(even[k], odd[k]);
        x[k + 4] = subtract(even[k], odd[k]);
        butterfly_2_turned(even[k + 2], odd[k + 2], &x[k + 2], &x[k + 6]);
    }
}

INLINE void butterfly_of(int radix, cvec *x) {
    switch (radix) {
    case 2: butterfly_2(&x[0], &x[1]); break;
    case 3: butterfly_3(x); break;
    case 4: butterfly_4(x); break;
    case 5: butterfly_5(x); break;
    default: butterfly_8(x);
    }
}

/* `twiddles` is NULL where they are all 1. */
INLINE void butterfly_into(cvec *z, int64_t stride, int radix, cvec *x, const float *twiddles) {
    butterfly_of(radix, x);
    z[0] = x[0];
    UNROLL
    for (int q = 1; q < radix; q++)
        z[q * stride] = twiddles ? multiply(x[q], root_at(twiddles, q - 1)) : x[q];
}

INLINE void butterfly(cvec *z, int64_t stride, int radix, const float *twiddles) {
    cvec x[8];
    UNROLL
    for (int q = 0; q < radix; q++)
        x[q] = z[q * stride];
    butterfly_into(z, stride, radix, x, twiddles);
}

INLINE void run_pass(const fft_pass *pass, int radix, cvec *z, const cvec *end) {
    int64_t stride = pass->stride;
    const float *twiddles = pass->twiddles;
    if (!twiddles)
        __builtin_unreachable();
    for (; z < end; z += radix * stride) {
        butterfly(z, stride, radix, NULL);
        for (int64_t j = 1; j < stride; j++)
            butterfly(z + j, stride, radix, twiddles + 2 * j * (radix - 1));
    }
}

/* A prime radix, by the definition, for bins k and radix - k at once. */
static void butterfly_any(const fft_pass *pass, cvec *z, const float *twiddles, cvec *x) {
    int64_t radix = pass->radix, stride = pass->stride;
    x[0] = z[0];
    for (int64_t q = 1; 2 * q < radix; q++) {
        x[q] = add(z[q * stride], z[(radix - q) * stride]);
        x[radix - q] = subtract(z[q * stride], z[(radix - q) * stride]);
        z[0] = add(z[0], x[q]);
    }
    for (int64_t k = 1; 2 * k < radix; k++) {
        cvec straight = x[0], turned = {{0}, {0}}, plus, minus;
        for (int64_t q = 1, at = k; 2 * q < radix; q++, at += at + k < radix ? k : k - radix) {
            straight = add(straight, scale(x[q], pass->roots[2 * at]));
            turned = subtract(turned, scale(x[radix - q], pass->roots[2 * at + 1]));
        }
        butterfly_2_turned(straight, turned, &plus, &minus);
        z[k * stride] = multiply(plus, root_at(twiddles, k - 1));
        z[(radix - k) * stride] = multiply(minus, root_at(twiddles, radix - k - 1));
    }
}

static void run_any_pass(const fft_pass *pass, cvec *z, const cvec *end, cvec *spare) {
    for (int64_t stride = pass->stride; z < end; z += pass->radix * stride)
        for (int64_t j = 0; j < stride; j++)
            butterfly_any(pass, z + j, pass->twiddles + 2 * j * (pass->radix - 1), spare);
}

/* After the last, bin k is at plan->places[k]. A prime radix over 5 needs `spare` to hold it. */
static void run_passes(const fft_plan *plan, int first, int stop, cvec *z, cvec *spare) {
    const cvec *end = z + plan->size;
    for (const fft_pass *pass = plan->passes + first; pass < plan->passes + stop; pass++) {
        switch (pass->radix) {
        case 2: run_pass(pass, 2, z, end); break;
        case 3: run_pass(pass, 3, z, end); break;
        case 4: run_pass(pass, 4, z, end); break;
        case 5: run_pass(pass, 5, z, end); break;
        case 8: run_pass(pass, 8, z, end); break;
        default: run_any_pass(pass, z, end, spare);
        }
    }
}

/* For a size with no prime factor over 5. */
INLINE void fft(const fft_plan *plan, cvec *z) {
    run_passes(plan, 0, plan->pass_count, z, NULL);
}
