/* The public names of the version and of the element types. */
#include "base/dtype.h"

const char *collate_version(void) {
    return COLLATE_VERSION;
}

static const char *const names[] = {"bool",     "int8",    "int16",   "int32",  "int64",
                                    "uint8",    "uint16",  "uint32",  "uint64", "float16",
                                    "bfloat16", "float32", "float64", "text"};

const char *collate_dtype_name(collate_dtype dtype) {
    return (unsigned)dtype <= COLLATE_TEXT ? names[dtype] : NULL;
}

size_t collate_dtype_size(collate_dtype dtype) {
    return (unsigned)dtype < NUMERIC_DTYPES ? (size_t)dtype_size(dtype) : 0;
}
