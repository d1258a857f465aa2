/* Facts about element types. Inline, since the CUDA kernels use them too. */
#pragma once

#include "collate.h"

#ifdef __CUDACC__
#define SHARED_INLINE static __host__ __device__ __forceinline__
#else
#define SHARED_INLINE static inline __attribute__((always_inline))
#endif

#define NUMERIC_DTYPES COLLATE_TEXT /* the numeric types come first */

#define FOR_EACH_NUMERIC_DTYPE(X)                                                                  \
    X(COLLATE_BOOL)                                                                                \
    X(COLLATE_INT8)                                                                                \
    X(COLLATE_INT16)                                                                               \
    X(COLLATE_INT32)                                                                               \
    X(COLLATE_INT64)                                                                               \
    X(COLLATE_UINT8)                                                                               \
    X(COLLATE_UINT16)                                                                              \
    X(COLLATE_UINT32)                                                                              \
    X(COLLATE_UINT64)                                                                              \
    X(COLLATE_FLOAT16)                                                                             \
    X(COLLATE_BFLOAT16)                                                                            \
    X(COLLATE_FLOAT32)                                                                             \
    X(COLLATE_FLOAT64)

/* Text counts as single bytes. */
SHARED_INLINE int dtype_size(collate_dtype dtype) {
    switch (dtype) {
    case COLLATE_INT16:
    case COLLATE_UINT16:
    case COLLATE_FLOAT16:
    case COLLATE_BFLOAT16: return 2;
    case COLLATE_INT32:
    case COLLATE_UINT32:
    case COLLATE_FLOAT32: return 4;
    case COLLATE_INT64:
    case COLLATE_UINT64:
    case COLLATE_FLOAT64: return 8;
    default: return 1;
    }
}

SHARED_INLINE bool dtype_is_float(collate_dtype dtype) {
    return dtype >= COLLATE_FLOAT16 && dtype <= COLLATE_FLOAT64;
}

SHARED_INLINE bool dtype_is_signed(collate_dtype dtype) {
    return dtype >= COLLATE_INT8 && dtype <= COLLATE_INT64;
}

SHARED_INLINE bool dtype_holds_samples(collate_dtype dtype) {
    return dtype == COLLATE_INT16 || dtype_is_float(dtype);
}

/* False if no numeric type has that name. */
bool dtype_parse(const char *name, collate_dtype *dtype);
/* NumPy's promote_types, with bfloat16 placed like float16. */
collate_dtype dtype_promote(collate_dtype a, collate_dtype b);
