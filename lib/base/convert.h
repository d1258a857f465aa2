/* Converting runs of elements in plain C, by the rules of element.h. */
#pragma once

#include "base/element.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they lie in memory");

/* Neither side need be aligned. They must not overlap. */
void convert_elements(void *into, collate_dtype to, const void *source, collate_dtype from,
                      int64_t count, bool audio);

static inline uint64_t element_load(const void *values, collate_dtype dtype, int64_t index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)values + index * dtype_size(dtype), (size_t)dtype_size(dtype));
    return bits;
}

/* Whether integer or bool type `to` holds the element's value exactly. */
bool element_fits(uint64_t bits, collate_dtype from, collate_dtype to);

/* Whether a conversion between integer types would change any of the values. */
bool convert_would_wrap(const void *source, collate_dtype from, collate_dtype to, int64_t count);

/* Writes float samples as int16 if that gives every bit back; else `into` holds junk. */
bool convert_losslessly_to_int16(int16_t *into, const void *source, collate_dtype from,
                                 int64_t count);

/* The position of the first NaN or infinity, or -1. */
int64_t find_non_finite(const void *source, collate_dtype dtype, int64_t count);
