#include "loader/pool.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/size.h"

struct pool {
    backend backend;
    pid_t process;
    pthread_mutex_t lock; /* also keeps calls on a fence from overlapping */
    block *idle;          /* the most recently used, and so the warmest, first */
    int64_t bytes, limit, growth;
    int64_t users; /* the owner, and each block that is out */
    bool closed;
};

collate_status pool_create(backend *backend, pool **out, collate_error *error) {
    *out = malloc(sizeof **out);
    if (!*out) {
        backend_close(backend);
        return FAIL_MEMORY(error);
    }
    **out = (pool){.backend = *backend,
                   .process = getpid(),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .limit = SIZE_HUGE,
                   .users = 1};
    return COLLATE_OK;
}

const backend *pool_backend(const pool *pool) {
    return &pool->backend;
}

void pool_limit_growth(pool *pool, int64_t bytes) {
    pthread_mutex_lock(&pool->lock);
    pool->growth = bytes;
    pool->limit = size_add(pool->bytes, bytes);
    pthread_mutex_unlock(&pool->lock);
}

collate_status pool_check_process(const pool *pool, collate_error *error) {
    if (pool->process == getpid())
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_STATE,
                "this was opened by the parent process, and cannot be used after fork. Open "
                "another in the child.");
}

/* Freeing device memory can wait for the device, so this runs outside the lock. */
static void destroy_blocks(block *list) {
    while (list) {
        block *dead = list;
        const backend *backend = &dead->pool->backend;
        list = dead->next;
        if (dead->for_host)
            free(dead->memory);
        else
            backend->table->buffer_destroy(backend->context, dead->memory, dead->bytes,
                                           dead->fence);
        free(dead);
    }
}

static void drop_user(pool *pool) {
    pthread_mutex_lock(&pool->lock);
    bool last = --pool->users == 0;
    pthread_mutex_unlock(&pool->lock);
    if (!last)
        return;
    destroy_blocks(pool->idle);
    backend_close(&pool->backend);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static bool is_released(block *block) {
    const backend *backend = &block->pool->backend;
    if (!block->released)
        block->released = !block->fence || backend->table->release(backend->context, block->fence);
    return block->released;
}

/* With the lock held: takes out of the idle list all that may be freed now. */
static block *unlink_idle(pool *pool) {
    block *list = NULL;
    for (block **link = &pool->idle; *link;) {
        block *candidate = *link;
        if (!is_released(candidate)) {
            link = &candidate->next;
            continue;
        }
        *link = candidate->next;
        candidate->next = list;
        list = candidate;
        pool->bytes -= candidate->bytes;
    }
    return list;
}

void pool_trim(pool *pool) {
    pthread_mutex_lock(&pool->lock);
    block *idle = unlink_idle(pool);
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(idle);
}

void pool_close(pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    block *idle = unlink_idle(pool);
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(idle);
    drop_user(pool);
}

static block *reuse(pool *pool, int64_t bytes, bool for_host) {
    block *found = NULL;
    pthread_mutex_lock(&pool->lock);
    for (block **link = &pool->idle; *link; link = &(*link)->next) {
        if ((*link)->bytes == bytes && (*link)->for_host == for_host && is_released(*link)) {
            found = *link;
            *link = found->next;
            pool->users++;
            break;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return found;
}

/* Counts `bytes` in, or out if they are negative. Idle blocks of other sizes make way. */
static bool account(pool *pool, int64_t bytes) {
    pthread_mutex_lock(&pool->lock);
    int64_t idle_bytes = 0;
    if (bytes > pool->limit - pool->bytes)
        for (const block *idle = pool->idle; idle; idle = idle->next)
            idle_bytes += idle->bytes;
    block *freed = idle_bytes > 0 && bytes - idle_bytes <= pool->limit - pool->bytes
                       ? unlink_idle(pool)
                       : NULL;
    bool fits = bytes <= pool->limit - pool->bytes;
    if (fits) {
        pool->bytes += bytes;
        pool->users += bytes > 0 ? 1 : -1;
    }
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(freed);
    return fits;
}

static collate_status allocate(block *block, collate_error *error) {
    const backend *backend = &block->pool->backend;
    if (!block->for_host)
        return backend->table->buffer_create(backend->context, block->bytes, &block->memory,
                                             &block->fence, error);
    block->memory = aligned_alloc(64, (size_t)block->bytes);
    return block->memory ? COLLATE_OK : FAIL_MEMORY(error);
}

static collate_status grow(pool *pool, int64_t bytes, bool for_host, block **out,
                           collate_error *error) {
    if (!account(pool, bytes))
        return FAIL(error, COLLATE_ERROR_MEMORY,
                    "the batches that are in use take more than pool_bytes (%" PRId64
                    " bytes). Release batches or keep copies of them, or raise pool_bytes.",
                    pool->growth);
    block *fresh = calloc(1, sizeof *fresh);
    collate_status status = fresh ? COLLATE_OK : FAIL_MEMORY(error);
    if (fresh) {
        fresh->pool = pool;
        fresh->bytes = bytes;
        fresh->for_host = for_host;
        status = allocate(fresh, error);
    }
    if (status == COLLATE_OK) {
        *out = fresh;
    } else {
        free(fresh);
        account(pool, -bytes);
    }
    return status;
}

collate_status pool_take(pool *pool, int64_t bytes, bool for_host, block **out,
                         collate_error *error) {
    bytes = size_round_up(size_max(bytes, 1), 256);
    *out = reuse(pool, bytes, for_host);
    if (!*out)
        TRY(grow(pool, bytes, for_host, out, error));
    (*out)->released = false;
    (*out)->next = NULL;
    atomic_store(&(*out)->references, 1);
    return COLLATE_OK;
}

void block_release(block *block) {
    /* In a forked child the lock may be held for ever, and the memory goes with the process. */
    if (!block || atomic_fetch_sub(&block->references, 1) > 1 || block->pool->process != getpid())
        return;
    pool *pool = block->pool;
    pthread_mutex_lock(&pool->lock);
    bool destroy = is_released(block) && pool->closed;
    if (!destroy) {
        block->next = pool->idle;
        pool->idle = block;
    }
    pthread_mutex_unlock(&pool->lock);
    if (destroy)
        destroy_blocks(block);
    drop_user(pool);
}

collate_status block_use_stream(block *block, collate_stream stream, bool has_waited,
                                collate_error *error) {
    if (!block || !block->fence || stream == COLLATE_NO_STREAM)
        return COLLATE_OK;
    pool *pool = block->pool;
    TRY(pool_check_process(pool, error));
    pthread_mutex_lock(&pool->lock);
    collate_status status =
        pool->backend.table->use(pool->backend.context, block->fence, stream, has_waited, error);
    pthread_mutex_unlock(&pool->lock);
    return status;
}
