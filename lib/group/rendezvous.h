/* The rendezvous: each rank tells rank 0 who it is, and gets one verdict back with NCCL's id.
 * A store, MPI or TCP carries the two messages, as they lie in memory. */
#pragma once

#include "group/master.h"
#include "group/roll.h"

typedef enum { ENGINE_AUTO, ENGINE_NCCL, ENGINE_MPI, ENGINE_NONE } engine_kind; /* as the option */

/* Like a rank_entry, it has no padding. */
typedef struct {
    collate_error error;
    char id[NCCL_ID_BYTES];
    uint64_t attempt;
} group_verdict;

typedef struct {
    const master *master;
    rank_entry own;
    group_verdict verdict; /* rank 0 brings the id and the attempt */
    deadline deadline;
    /* If it is set and gives true, the TCP rendezvous is no longer needed, and fails early. */
    bool (*is_cancelled)(void *context);
    void *context;
} rendezvous;

/* Each returns a failure of its own, or the verdict's. */
collate_status rendezvous_by_store(rendezvous *call, const collate_store *store,
                                   collate_error *error);
collate_status rendezvous_by_tcp(rendezvous *call, collate_error *error);

/* `entries` has one for each rank, all zeros if that rank has not come. It reorders them. */
collate_status rendezvous_judge(const rendezvous *call, rank_entry *entries, collate_error *error);
/* The status of a verdict that came from another process. */
collate_status rendezvous_accept(group_verdict *verdict, collate_error *error);
/* Makes the texts of an entry from another process safe to print. */
void rank_entry_terminate(rank_entry *entry);

const char *engine_name(engine_kind engine);
