#include "base/dtype.h"

#include <string.h>

bool dtype_parse(const char *name, collate_dtype *dtype) {
    for (int i = 0; i < NUMERIC_DTYPES; i++) {
        if (strcmp(name, collate_dtype_name((collate_dtype)i)) == 0) {
            *dtype = (collate_dtype)i;
            return true;
        }
    }
    return false;
}

static collate_dtype wider(collate_dtype a, collate_dtype b) {
    return dtype_size(a) >= dtype_size(b) ? a : b;
}

static collate_dtype promote_float(collate_dtype real, collate_dtype other) {
    if (dtype_is_float(other))
        return wider(wider(real, other), COLLATE_FLOAT32);
    if (dtype_size(other) == 1)
        return real;
    return wider(real, dtype_size(other) == 2 ? COLLATE_FLOAT32 : COLLATE_FLOAT64);
}

collate_dtype dtype_promote(collate_dtype a, collate_dtype b) {
    if (a == b || b == COLLATE_BOOL)
        return a;
    if (a == COLLATE_BOOL)
        return b;
    if (dtype_is_float(a) || dtype_is_float(b))
        return dtype_is_float(a) ? promote_float(a, b) : promote_float(b, a);
    if (dtype_is_signed(a) == dtype_is_signed(b))
        return wider(a, b);

    collate_dtype with_sign = dtype_is_signed(a) ? a : b;
    switch (dtype_is_signed(a) ? b : a) {
    case COLLATE_UINT8: return wider(with_sign, COLLATE_INT16);
    case COLLATE_UINT16: return wider(with_sign, COLLATE_INT32);
    case COLLATE_UINT32: return COLLATE_INT64;
    default: return COLLATE_FLOAT64;
    }
}
