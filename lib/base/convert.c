#include "base/convert.h"

#include "base/size.h"

/* Inlined with constant types, so that each pair gets a loop of its own. */
SHARED_INLINE void convert_pair(char *restrict into, collate_dtype to, const char *restrict source,
                                collate_dtype from, int64_t count, bool audio) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = element_convert(element_load(source, from, i), from, to, audio);
        memcpy(into + i * dtype_size(to), &bits, (size_t)dtype_size(to));
    }
}

/* Loops of their own go to the types that batches ask for; the rest share one per source type. */
SHARED_INLINE void convert_from(void *into, collate_dtype to, const void *source,
                                collate_dtype from, int64_t count, bool audio) {
    switch (to) {
    case COLLATE_INT32: convert_pair(into, COLLATE_INT32, source, from, count, audio); break;
    case COLLATE_INT64: convert_pair(into, COLLATE_INT64, source, from, count, audio); break;
    case COLLATE_FLOAT16: convert_pair(into, COLLATE_FLOAT16, source, from, count, audio); break;
    case COLLATE_BFLOAT16: convert_pair(into, COLLATE_BFLOAT16, source, from, count, audio); break;
    case COLLATE_FLOAT32: convert_pair(into, COLLATE_FLOAT32, source, from, count, audio); break;
    default: convert_pair(into, to, source, from, count, audio);
    }
}

void convert_elements(void *into, collate_dtype to, const void *source, collate_dtype from,
                      int64_t count, bool audio) {
    if (count == 0)
        return;
    if (from == to) {
        memcpy(into, source, (size_t)(count * dtype_size(to)));
        return;
    }
    switch (from) {
#define CASE(type)                                                                                 \
    case type: convert_from(into, to, source, type, count, audio); break;
        FOR_EACH_NUMERIC_DTYPE(CASE)
#undef CASE
    default: break;
    }
}

bool element_fits(uint64_t bits, collate_dtype from, collate_dtype to) {
    uint64_t converted = element_convert(bits, from, to, false);
    converted = element_load(&converted, to, 0);
    if (element_as_double(converted, to) != element_as_double(bits, from))
        return false;
    return dtype_is_float(from) ||
           element_as_integer(converted, to) == element_as_integer(bits, from);
}

bool convert_would_wrap(const void *source, collate_dtype from, collate_dtype to, int64_t count) {
    if (from == to || to == COLLATE_BOOL || dtype_is_float(to) || dtype_is_float(from))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!element_fits(element_load(source, from, i), from, to))
            return true;
    return false;
}

/* Branch-free, so that it vectorises. Adding 1.5 * 2^23 leaves the rounded value in the low bits.
 */
SHARED_INLINE bool narrow_run(int16_t *restrict into, const char *restrict source,
                              collate_dtype from, int64_t count) {
    uint64_t difference = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = element_load(source, from, i);
        float shifted = element_as_float(bits, from) * AUDIO_FULL_SCALE + 12582912.0f;
        into[i] = (int16_t)float_to_bits(shifted);
        difference |= bits ^ element_convert((uint16_t)into[i], COLLATE_INT16, from, true);
    }
    return difference == 0;
}

bool convert_losslessly_to_int16(int16_t *into, const void *source, collate_dtype from,
                                 int64_t count) {
    enum { RUN = 1024 }; /* true floats show within the first run */
    if (from != COLLATE_FLOAT32 && from != COLLATE_FLOAT64)
        return false;
    for (int64_t at = 0; at < count; at += RUN) {
        const char *run = (const char *)source + at * dtype_size(from);
        int64_t size = size_min(RUN, count - at);
        if (from == COLLATE_FLOAT32 ? !narrow_run(into + at, run, COLLATE_FLOAT32, size)
                                    : !narrow_run(into + at, run, COLLATE_FLOAT64, size))
            return false;
    }
    return true;
}

/* The first loop has no branch, so that it vectorises. */
SHARED_INLINE int64_t find_exponent(const void *source, collate_dtype dtype, int64_t count,
                                    uint64_t all_ones) {
    int found = 0;
    for (int64_t i = 0; i < count; i++)
        found |= (element_load(source, dtype, i) & all_ones) == all_ones;
    for (int64_t i = 0; found && i < count; i++)
        if ((element_load(source, dtype, i) & all_ones) == all_ones)
            return i;
    return -1;
}

int64_t find_non_finite(const void *source, collate_dtype dtype, int64_t count) {
    switch (dtype) {
    case COLLATE_FLOAT16: return find_exponent(source, COLLATE_FLOAT16, count, 0x7c00);
    case COLLATE_BFLOAT16: return find_exponent(source, COLLATE_BFLOAT16, count, 0x7f80);
    case COLLATE_FLOAT32: return find_exponent(source, COLLATE_FLOAT32, count, 0x7f800000);
    case COLLATE_FLOAT64: return find_exponent(source, COLLATE_FLOAT64, count, 0x7ffULL << 52);
    default: return -1;
    }
}
