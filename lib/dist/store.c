/* The roll call through the caller's table of keys. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dist/roll.h"

enum { VERDICT = -1 }; /* in place of a rank */

typedef struct {
    roll_call *call;
    const collate_store *store;
    unsigned number;
} exchange;

/* A store keeps its keys, so they name the attempt and which of its groups this is. */
static collate_status access_key(const exchange *self, bool set, int rank, void *value, size_t size,
                                 collate_error *error) {
    const collate_store *store = self->store;
    char key[96];
    snprintf(key, sizeof key, "libcollate/%d/%s/%u/%d", ENGINE_INTERFACE, self->call->master->job,
             self->number, rank);
    collate_error cause = {.message = "it failed"};
    collate_status status = set ? store->set(store->context, key, value, size, &cause)
                                : store->get(store->context, key, value, size, &cause);
    if (status == COLLATE_OK || (status == COLLATE_TIMEOUT && !set))
        return status;
    status = status < 0 ? status : COLLATE_ERROR_IO;
    return FAIL(error, status, "the store: %s", cause.message);
}

static collate_status await_key(const exchange *self, int rank, void *value, size_t size,
                                collate_error *error) {
    collate_status status;
    do
        status = access_key(self, false, rank, value, size, error);
    while (status == COLLATE_TIMEOUT && deadline_pause_long(&self->call->deadline));
    return status;
}

static collate_status judge(const exchange *self, collate_error *error) {
    int count = self->call->own.world_size;
    roll_entry *entries = calloc((size_t)count, sizeof *entries);
    if (!entries)
        return FAIL_MEMORY(error);
    collate_status status = COLLATE_OK;
    for (int rank = 0; rank < count && status >= 0; rank++) {
        roll_entry entry;
        status = await_key(self, rank, &entry, sizeof entry, error);
        if (status == COLLATE_OK)
            entries[rank] = entry;
    }
    if (status >= 0)
        status = roll_judge(self->call, entries, error);
    free(entries);
    return status;
}

static collate_status lead(const exchange *self, collate_error *error) {
    roll_verdict *verdict = &self->call->verdict;
    if (judge(self, &verdict->error) != COLLATE_OK) {
        /* If the store is what failed, that is already the message. */
        (void)access_key(self, true, VERDICT, verdict, sizeof *verdict, NULL);
        return roll_accept(verdict, error);
    }
    return access_key(self, true, VERDICT, verdict, sizeof *verdict, error);
}

static collate_status follow(const exchange *self, collate_error *error) {
    roll_verdict *verdict = &self->call->verdict;
    collate_status status = await_key(self, VERDICT, verdict, sizeof *verdict, error);
    if (status != COLLATE_TIMEOUT)
        return status == COLLATE_OK ? roll_accept(verdict, error) : status;
    TRY(judge(self, error)); /* to name the missing */
    return FAIL(error, COLLATE_ERROR_GROUP,
                "start-up timed out: every rank came, but rank 0 has not answered");
}

collate_status roll_call_by_store(roll_call *call, const collate_store *store,
                                  collate_error *error) {
    static atomic_uint groups;
    exchange self = {call, store, groups++};
    TRY(access_key(&self, true, call->own.rank, &call->own, sizeof call->own, error));
    return call->own.rank == 0 ? lead(&self, error) : follow(&self, error);
}
