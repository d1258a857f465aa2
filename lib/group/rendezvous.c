#include "group/rendezvous.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *engine_name(engine_kind engine) {
    return engine == ENGINE_NCCL ? "nccl" : engine == ENGINE_MPI ? "mpi" : "none";
}

void rank_entry_terminate(rank_entry *entry) {
    entry->host[sizeof entry->host - 1] = '\0';
    entry->gpu.name[sizeof entry->gpu.name - 1] = '\0';
}

static collate_status check_agreement(const rank_entry *own, const rank_entry *other,
                                      collate_error *error) {
    if (other->world_size != own->world_size)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "rank %d on %s has the world size %d, but rank %d has %d", other->rank,
                    other->host, other->world_size, own->rank, own->world_size);
    if (other->engine != own->engine)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "rank %d on %s has the engine %s, but rank %d has %s. Give every rank a GPU, "
                    "or all of them device=cpu.",
                    other->rank, other->host, engine_name((engine_kind)other->engine), own->rank,
                    engine_name((engine_kind)own->engine));
    return COLLATE_OK;
}

static collate_status check_presence(const rendezvous *call, rank_entry *entries,
                                     collate_error *error) {
    rank_list missing = {0};
    for (int rank = 0; rank < call->own.world_size; rank++) {
        rank_entry_terminate(&entries[rank]);
        if (entries[rank].world_size == 0)
            rank_list_add(&missing, rank);
        else
            TRY(check_agreement(&call->own, &entries[rank], error));
    }
    if (missing.count == 0)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_GROUP,
                "start-up timed out: %s %s of %d never came. Look at their output, or raise the "
                "option timeout.",
                rank_list_noun(&missing), missing.text, call->own.world_size);
}

static int compare_gpus(const void *left, const void *right) {
    const rank_entry *a = left, *b = right;
    int order = memcmp(a->gpu.uuid, b->gpu.uuid, sizeof a->gpu.uuid);
    return order ? order : (a->rank > b->rank) - (a->rank < b->rank);
}

/* Device numbers cannot tell: a launcher may show each task its own GPU as device 0. */
static collate_status check_gpus(rank_entry *entries, int count, collate_error *error) {
    qsort(entries, (size_t)count, sizeof *entries, compare_gpus);
    for (const rank_entry *a = entries, *b = a + 1; b < entries + count; a++, b++)
        if (a->device != COLLATE_CPU && memcmp(a->gpu.uuid, b->gpu.uuid, sizeof a->gpu.uuid) == 0)
            return FAIL(error, COLLATE_ERROR_DEVICE,
                        "ranks %d and %d share one GPU on %s (cuda:%d, %s). Start no more ranks on "
                        "a node than it has GPUs, and give each its own local rank.",
                        a->rank, b->rank, a->host, a->device, a->gpu.name);
    return COLLATE_OK;
}

collate_status rendezvous_judge(const rendezvous *call, rank_entry *entries, collate_error *error) {
    TRY(check_presence(call, entries, error));
    /* MPI does not mind ranks that share a GPU. */
    return call->own.engine == ENGINE_MPI ? COLLATE_OK
                                          : check_gpus(entries, call->own.world_size, error);
}

collate_status rendezvous_accept(group_verdict *verdict, collate_error *error) {
    collate_status status = verdict->error.status;
    verdict->error.message[sizeof verdict->error.message - 1] = '\0';
    if (status == COLLATE_OK)
        return COLLATE_OK;
    status = status < 0 ? status : COLLATE_ERROR_GROUP;
    return FAIL(error, status, "%s", verdict->error.message);
}
