/* The memory of batches, and its reuse. A pool owns its back end, and lives on after its owner
 * has closed it until the last block comes back. Any thread may call it. */
#pragma once

#include <stdatomic.h>

#include "backend/backend.h"

typedef struct pool pool;

typedef struct block {
    void *memory;
    backend_fence *fence; /* NULL for host memory */
    int64_t bytes;
    bool for_host; /* host memory even if the back end is a device */
    bool released; /* by its consumers' streams, so that it may be written */
    atomic_int references;
    pool *pool;
    struct block *next;
} block;

/* Takes the back end over, even after a failure. */
collate_status pool_create(backend *backend, pool **pool, collate_error *error);
void pool_close(pool *pool);
const backend *pool_backend(const pool *pool);
/* From now on the pool grows by at most `bytes`. */
void pool_limit_growth(pool *pool, int64_t bytes);
/* An error in a forked child, where neither the workers nor CUDA exist. */
collate_status pool_check_process(const pool *pool, collate_error *error);

/* Reuses an idle block of exactly that size, or allocates one. It has one reference. */
collate_status pool_take(pool *pool, int64_t bytes, bool for_host, block **block,
                         collate_error *error);
void block_release(block *block);
/* As the back end's `use`. */
collate_status block_use_stream(block *block, collate_stream stream, bool has_waited,
                                collate_error *error);
/* Frees the blocks that are idle. */
void pool_trim(pool *pool);
