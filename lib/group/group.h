/* What the files behind collate_group share. */
#pragma once

#include "base/buffer.h"
#include "group/rendezvous.h"

struct collate_group {
    collate_member member;
    placement place;
    master master;
    double timeout;
    int process;
    engine_kind kind;
    engine *engine; /* NULL if it has none, or has ended */
    /* Why a collective cannot run; its status is COLLATE_OK while one can. */
    collate_error refusal;
    collate_bytes *ranks;    /* a rank_entry for each rank, if they could be gathered */
    collate_bytes *gathered; /* the caller's */
    buffer summary;
};

/* Sets the device, holds the rendezvous and starts the engine. `own` then describes this rank. */
collate_status group_start(collate_group *group, const settings *settings,
                           const collate_store *store, rank_entry *own, collate_error *error);

/* Whether the group can take a collective now. */
collate_status group_check(const collate_group *group, collate_error *error);
/* Passes COLLATE_OK through. Anything else from the engine ends it, and becomes an error. */
collate_status group_settle(collate_group *group, const char *action, collate_status status,
                            collate_error *cause, collate_error *error);
/* Like collate_group_all_gather, but `*parts` is one allocation, which the caller frees. */
collate_status group_gather(collate_group *group, const void *data, size_t size,
                            collate_bytes **parts, collate_error *error);

/* Gathers `own` from every rank, and fills in what the launcher did not say. */
collate_status hosts_gather(collate_group *group, const rank_entry *own, collate_error *error);
