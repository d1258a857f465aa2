#include "dataset/guard.h"

#include <stdlib.h>

#include "base/size.h"

collate_status guard_start(index_guard *guard, collate_error *error) {
    guard->is_sound =
        calloc((size_t)size_ceil_div(guard->end, CHECKSUM_BLOCK_BYTES), sizeof *guard->is_sound);
    return guard->is_sound ? COLLATE_OK : FAIL_MEMORY(error);
}

void guard_free(index_guard *guard) {
    free(guard->is_sound);
}

void guard_reject(index_guard *guard, const char *fault) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&guard->fault, &none, fault);
}

bool guard_verify(index_guard *guard, const void *at, int64_t bytes) {
    int64_t first = (const char *)at - guard->data;
    for (int64_t block = first / CHECKSUM_BLOCK_BYTES; block * CHECKSUM_BLOCK_BYTES < first + bytes;
         block++) {
        if (atomic_load_explicit(&guard->is_sound[block], memory_order_relaxed))
            continue;
        /* Once the index is lost, a walk over it should not hash a block for each record. */
        if (guard->fault)
            return false;
        int64_t low = size_max(block * CHECKSUM_BLOCK_BYTES, guard->start);
        int64_t high = size_min((block + 1) * CHECKSUM_BLOCK_BYTES, guard->end);
        if (checksum(guard->data + low, (size_t)(high - low)) != guard->checksums[block]) {
            guard_reject(guard, "checksum mismatch");
            return false;
        }
        atomic_store_explicit(&guard->is_sound[block], true, memory_order_relaxed);
    }
    return true;
}

collate_status guard_check(const index_guard *guard, collate_error *error) {
    const char *fault = guard ? guard->fault : NULL;
    if (!fault)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "%s. Restore the index from a copy, or convert the data again", fault);
}
