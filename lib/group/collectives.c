/* The collectives: checking arguments, and taking host memory through the engine's stage. A group
 * that passes group_check with no engine is one rank, for which they have nothing to do. */
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "group/group.h"

#define PER_THREAD_STREAM ((collate_stream)2) /* cudaStreamPerThread */

static collate_status run(collate_group *group, const char *action, const collective *work,
                          collate_error *error) {
    deadline deadline = deadline_in(group->timeout);
    collate_error cause;
    collate_status status = group->engine->run(group->engine, work, &deadline, &cause);
    return group_settle(group, action, status, &cause, error);
}

static collate_status await_stream(collate_group *group, const char *action, collate_stream stream,
                                   collate_error *error) {
    if (!group->engine || !group->engine->wait)
        return COLLATE_OK;
    deadline deadline = deadline_in(group->timeout);
    collate_error cause;
    collate_status status = group->engine->wait(group->engine, stream, &deadline, &cause);
    return group_settle(group, action, status, &cause, error);
}

static collate_status run_on_host(collate_group *group, const char *action, const collective *work,
                                  collate_error *error) {
    int64_t size = dtype_size(work->dtype);
    bool is_root = work->root == group->member.rank;
    collective piece = *work;
    piece.data = group->engine->stage;
    for (int64_t done = 0; done < work->count; done += piece.count) {
        char *own = (char *)work->data + done * size;
        piece.count = size_min(work->count - done, ENGINE_STAGE_BYTES / size);
        if (work->kind != BROADCAST || is_root)
            memcpy(piece.data, own, (size_t)(piece.count * size));
        TRY(run(group, action, &piece, error));
        if (work->kind != BROADCAST || !is_root)
            memcpy(own, piece.data, (size_t)(piece.count * size));
    }
    return COLLATE_OK;
}

static collate_status run_in_place(collate_group *group, const char *action, const collective *work,
                                   bool wait, collate_error *error) {
    TRY(group_check(group, error));
    if (size_mul(work->count, dtype_size(work->dtype)) == SIZE_HUGE)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s: the size is too large", action);
    if (work->count > 0 && !work->data)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s: `data` is NULL", action);
    if (!group->engine || work->count == 0)
        return COLLATE_OK;
    bool on_gpu = false;
    if (group->engine->is_on_gpu)
        TRY(group->engine->is_on_gpu(group->engine, work->data, &on_gpu, error));
    if (!on_gpu)
        return run_on_host(group, action, work, error);
    if (work->stream == COLLATE_NO_STREAM)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s: a GPU's memory needs a stream", action);
    if (work->stream == PER_THREAD_STREAM)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "%s: NCCL may queue the work from a thread of its own, so it cannot go on the "
                    "per-thread stream. Create a stream.",
                    action);
    TRY(run(group, action, work, error));
    return wait ? await_stream(group, action, work->stream, error) : COLLATE_OK;
}

collate_status collate_group_barrier(collate_group *group, collate_error *error) {
    REQUIRE(error, group);
    int32_t token = 0;
    collective work = {.kind = ALL_REDUCE, .data = &token, .count = 1, .dtype = COLLATE_INT32};
    return run_in_place(group, "barrier", &work, true, error);
}

collate_status collate_group_broadcast(collate_group *group, void *data, size_t size, int root,
                                       collate_stream stream, collate_error *error) {
    REQUIRE(error, group);
    if (root < 0 || root >= group->member.world_size)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "broadcast: the root is %d, of %d ranks", root,
                    group->member.world_size);
    collective work = {BROADCAST, data, (int64_t)size, COLLATE_UINT8, COLLATE_SUM, root, stream};
    return run_in_place(group, "broadcast", &work, true, error);
}

/* What NCCL can do, so that a program which runs under one engine runs under the other. */
static collate_status all_reduce(collate_group *group, const collective *work, bool wait,
                                 collate_error *error) {
    collate_dtype dtype = work->dtype;
    const char *name = collate_dtype_name(dtype);
    if (!name || dtype == COLLATE_BOOL || dtype == COLLATE_TEXT || dtype == COLLATE_INT16 ||
        dtype == COLLATE_UINT16)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "all-reduce takes floats, and integers of 8, 32 and 64 bits, not %s",
                    name ? name : "an unknown type");
    if ((unsigned)work->reduction > COLLATE_MAX)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "all-reduce: there is no reduction %d",
                    work->reduction);
    if (work->reduction == COLLATE_MEAN && !dtype_is_float(dtype))
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "all-reduce: a mean needs floats, not %s", name);
    return run_in_place(group, "all-reduce", work, wait, error);
}

collate_status collate_group_all_reduce(collate_group *group, void *data, size_t count,
                                        collate_dtype dtype, collate_reduction reduction,
                                        collate_stream stream, collate_error *error) {
    REQUIRE(error, group);
    collective work = {ALL_REDUCE, data, (int64_t)count, dtype, reduction, 0, stream};
    return all_reduce(group, &work, true, error);
}

collate_status collate_group_queue_all_reduce(collate_group *group, void *data, size_t count,
                                              collate_dtype dtype, collate_reduction reduction,
                                              collate_stream stream, collate_error *error) {
    REQUIRE(error, group);
    collective work = {ALL_REDUCE, data, (int64_t)count, dtype, reduction, 0, stream};
    return all_reduce(group, &work, false, error);
}

collate_status collate_group_wait(collate_group *group, collate_stream stream,
                                  collate_error *error) {
    REQUIRE(error, group);
    TRY(group_check(group, error));
    return stream == COLLATE_NO_STREAM ? COLLATE_OK
                                       : await_stream(group, "waiting for a stream", stream, error);
}

/* Leaves each rank's `size` bytes in the stage, `span` apart. */
static collate_status gather_in_stage(collate_group *group, const void *data, int64_t size,
                                      int64_t span, collate_error *error) {
    char *stage = group->engine->stage;
    if (size > 0)
        memcpy(stage + group->member.rank * span, data, (size_t)size);
    collective work = {.kind = ALL_GATHER, .data = stage, .count = span, .dtype = COLLATE_UINT8};
    return run(group, "all-gather", &work, error);
}

static int64_t room_for(int64_t size) {
    return size_round_up(size_add(size, 1), alignof(max_align_t));
}

static collate_bytes *allocate_parts(const int64_t *sizes, int count) {
    int64_t table = room_for(count * (int64_t)sizeof(collate_bytes)), total = table;
    for (int rank = 0; rank < count; rank++)
        total = size_add(total, room_for(sizes[rank]));
    collate_bytes *parts = total == SIZE_HUGE ? NULL : calloc(1, (size_t)total);
    for (int64_t rank = 0, at = table; parts && rank < count; at += room_for(sizes[rank++]))
        parts[rank] = (collate_bytes){(char *)parts + at, (size_t)sizes[rank]};
    return parts;
}

static int64_t share_of(const collate_bytes *part, int64_t from, int64_t most) {
    return size_min(size_max((int64_t)part->size - from, 0), most);
}

/* Engines gather equal sizes, so each round takes the next stretch of every rank's string. */
static collate_status fill_parts(collate_group *group, const collate_bytes *parts,
                                 collate_error *error) {
    int count = group->member.world_size;
    const collate_bytes *own = &parts[group->member.rank];
    int64_t longest = 0, span;
    for (int rank = 0; rank < count; rank++)
        longest = size_max(longest, (int64_t)parts[rank].size);
    for (int64_t from = 0; from < longest; from += span) {
        span = size_min(longest - from, ENGINE_STAGE_BYTES / count);
        int64_t size = share_of(own, from, span);
        TRY(gather_in_stage(group, (const char *)own->data + (size ? from : 0), size, span, error));
        for (int rank = 0; rank < count; rank++)
            if ((size = share_of(&parts[rank], from, span)) > 0)
                memcpy((char *)parts[rank].data + from, group->engine->stage + rank * span,
                       (size_t)size);
    }
    return COLLATE_OK;
}

collate_status group_gather(collate_group *group, const void *data, size_t size,
                            collate_bytes **out, collate_error *error) {
    TRY(group_check(group, error));
    int64_t own_size = (int64_t)size;
    const int64_t *sizes = &own_size;
    if (group->engine) {
        TRY(gather_in_stage(group, &own_size, sizeof own_size, sizeof own_size, error));
        sizes = (const int64_t *)(void *)group->engine->stage;
    }
    collate_bytes *parts = allocate_parts(sizes, group->member.world_size);
    if (!parts) { /* the other ranks go on without this one */
        collate_error cause = {.message = "out of memory"};
        group_settle(group, "all-gather", COLLATE_ERROR_MEMORY, &cause, error);
        return COLLATE_ERROR_MEMORY;
    }
    void *own = (void *)parts[group->member.rank].data;
    if (size > 0)                /* the rank is below the world size, so it has a part */
        memcpy(own, data, size); /* NOLINT(clang-analyzer-core.NonNullParamChecker) */
    collate_status status = group->engine ? fill_parts(group, parts, error) : COLLATE_OK;
    if (status == COLLATE_OK)
        *out = parts;
    else
        free(parts);
    return status;
}

collate_status collate_group_all_gather(collate_group *group, const void *data, size_t size,
                                        const collate_bytes **parts, collate_error *error) {
    REQUIRE(error, parts);
    *parts = NULL;
    REQUIRE(error, group);
    if (size > 0)
        REQUIRE(error, data);
    collate_bytes *gathered;
    TRY(group_gather(group, data, size, &gathered, error));
    free(group->gathered); /* only now, as `data` may be one of those */
    *parts = group->gathered = gathered;
    return COLLATE_OK;
}
