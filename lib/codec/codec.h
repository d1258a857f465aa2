/* From a value's stored bytes to its elements. Ranges count from the value's start. */
#pragma once

#include "base/error.h"

typedef struct {
    int64_t low, high;
} byte_range;

/* Any thread may call these. */
typedef struct {
    bool is_verbatim; /* so the stored bytes can be read straight to where the elements are to go */
    /* The stored bytes that the decoded ones come from. */
    byte_range (*find)(byte_range decoded, int64_t stored_bytes);
    /* `stored` holds those, verified. Points `*data` at the result, which goes to `into` if that is
     * given. */
    collate_status (*decode)(const char *stored, byte_range decoded, char *into, const char **data,
                             collate_error *error);
} codec;

extern const codec raw_codec;
