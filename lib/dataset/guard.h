/* Verifies a mapped index a block at a time, as it is used. Damage is remembered, and whoever met
 * it goes on with a harmless value; so call guard_check before handing out anything from the index.
 */
#pragma once

#include <stdatomic.h>

#include "base/checksum.h"
#include "base/error.h"

/* Any thread may use it. */
typedef struct {
    const char *data;
    int64_t start, end;        /* of the guarded bytes. Blocks count from `data` */
    const uint64_t *checksums; /* of each block's guarded bytes */
    atomic_bool *is_sound;     /* for each block: it has been verified */
    _Atomic(const char *) fault;
} index_guard;

/* Fills in the rest of a guard that has its bytes and checksums. */
collate_status guard_start(index_guard *guard, collate_error *error);
void guard_free(index_guard *guard);

bool guard_verify(index_guard *guard, const void *at, int64_t bytes);
/* For bytes that are sound but make no sense. */
void guard_reject(index_guard *guard, const char *fault);
/* The message leaves the file's name to the caller. */
collate_status guard_check(const index_guard *guard, collate_error *error);

/* Whether these bytes of the index are sound. Without a guard, all are. */
static inline bool guard_admits(index_guard *guard, const void *at, int64_t bytes) {
    if (!guard || bytes == 0)
        return true;
    uint64_t first = (uint64_t)((const char *)at - guard->data),
             block = first / CHECKSUM_BLOCK_BYTES;
    return (block == (first + (uint64_t)bytes - 1) / CHECKSUM_BLOCK_BYTES &&
            atomic_load_explicit(&guard->is_sound[block], memory_order_relaxed)) ||
           guard_verify(guard, at, bytes);
}
