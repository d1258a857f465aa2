/* The rendezvous through the caller's table of keys.
 *
 * torchrun's store keeps its keys over restarts, and no rank knows which attempt it is in. So rank
 * 0 opens a new round, and the others answer the latest one that they have not answered in an
 * earlier life. No key is set twice. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "group/rendezvous.h"

enum { VERDICT = -1 }; /* in place of a rank. Rank 0's entry opens a round */
enum { ARRIVALS = 0 }; /* in place of a round: who has come, for when rank 0 has not */

typedef struct {
    rendezvous *call;
    const collate_store *store;
    unsigned number; /* which of this process's groups it is */
} exchange;

static collate_status access_key(const exchange *self, bool set, int round, int rank, void *value,
                                 size_t size, collate_error *error) {
    const collate_store *store = self->store;
    char key[112];
    snprintf(key, sizeof key, "libcollate/%d/%s/%u/%d/%d", ENGINE_INTERFACE,
             self->call->master->job, self->number, round, rank);
    collate_error cause = {.message = "it failed"};
    collate_status status = set ? store->set(store->context, key, value, size, &cause)
                                : store->get(store->context, key, value, size, &cause);
    if (status == COLLATE_OK || (status == COLLATE_TIMEOUT && !set))
        return status;
    status = status < 0 ? status : COLLATE_ERROR_IO;
    return FAIL(error, status, "the store: %s", cause.message);
}

static collate_status get_entry(const exchange *self, int round, int rank, rank_entry *entry,
                                collate_error *error) {
    return access_key(self, false, round, rank, entry, sizeof *entry, error);
}

static collate_status get_verdict(const exchange *self, int round, group_verdict *verdict,
                                  collate_error *error) {
    return access_key(self, false, round, VERDICT, verdict, sizeof *verdict, error);
}

/* COLLATE_END if this rank's entry is there already. */
static collate_status enter(const exchange *self, int round, collate_error *error) {
    rank_entry *own = &self->call->own, earlier;
    collate_status status = get_entry(self, round, own->rank, &earlier, error);
    if (status == COLLATE_TIMEOUT)
        return access_key(self, true, round, own->rank, own, sizeof *own, error);
    return status == COLLATE_OK ? COLLATE_END : status;
}

static collate_status judge(const exchange *self, int round, collate_error *error) {
    int count = self->call->own.world_size;
    rank_entry *entries = calloc((size_t)count, sizeof *entries);
    if (!entries)
        return FAIL_MEMORY(error);
    collate_status status = COLLATE_OK;
    for (int rank = 0; rank < count && status >= 0; rank++) {
        rank_entry entry;
        do
            status = get_entry(self, round, rank, &entry, error);
        while (status == COLLATE_TIMEOUT && deadline_pause_long(&self->call->deadline));
        if (status == COLLATE_OK)
            entries[rank] = entry;
    }
    if (status >= 0)
        status = rendezvous_judge(self->call, entries, error);
    free(entries);
    return status;
}

static collate_status lead(const exchange *self, collate_error *error) {
    int round = ARRIVALS;
    collate_status status;
    while ((status = enter(self, ++round, error)) == COLLATE_END)
        continue;
    TRY(status);
    group_verdict *verdict = &self->call->verdict;
    if (judge(self, round, &verdict->error) != COLLATE_OK) {
        /* If the store is what failed, that is already the message. */
        (void)access_key(self, true, round, VERDICT, verdict, sizeof *verdict, NULL);
        return rendezvous_accept(verdict, error);
    }
    return access_key(self, true, round, VERDICT, verdict, sizeof *verdict, error);
}

typedef struct {
    int round; /* the latest that is open, or ARRIVALS */
    bool has_answered;
} follower;

/* A round that had its verdict before this rank came is an earlier attempt's, or has timed out. */
static collate_status answer_latest(const exchange *self, follower *state, collate_error *error) {
    int known = state->round;
    rank_entry leader;
    collate_status status;
    while ((status = get_entry(self, state->round + 1, 0, &leader, error)) == COLLATE_OK)
        state->round++;
    if (status < 0 || state->round == known)
        return status;
    group_verdict verdict;
    state->has_answered = false;
    status = get_verdict(self, state->round, &verdict, error);
    if (status != COLLATE_TIMEOUT)
        return status;
    status = enter(self, state->round, error);
    state->has_answered = status == COLLATE_OK;
    return status;
}

static collate_status explain_timeout(const exchange *self, const follower *state,
                                      collate_error *error) {
    if (state->has_answered || state->round == ARRIVALS) {
        TRY(judge(self, state->round, error)); /* to name the missing */
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "start-up timed out: every rank came, but rank 0 has not answered");
    }
    group_verdict last;
    error_set(error, COLLATE_ERROR_GROUP,
              "start-up timed out: rank 0 gave up before rank %d came, or never came back after a "
              "restart.",
              self->call->own.rank);
    if (get_verdict(self, state->round, &last, NULL) == COLLATE_OK && last.error.status < 0)
        error_append(error, " It last said: %.*s", (int)sizeof last.error.message,
                     last.error.message);
    return COLLATE_ERROR_GROUP;
}

static collate_status follow(const exchange *self, collate_error *error) {
    group_verdict *verdict = &self->call->verdict;
    follower state = {.round = ARRIVALS};
    collate_status status = enter(self, ARRIVALS, error);
    while (status >= 0) {
        status = answer_latest(self, &state, error);
        if (status >= 0 && state.has_answered) {
            status = get_verdict(self, state.round, verdict, error);
            if (status == COLLATE_OK)
                return rendezvous_accept(verdict, error);
        }
        if (status >= 0 && !deadline_pause_long(&self->call->deadline))
            return explain_timeout(self, &state, error);
    }
    return status;
}

collate_status rendezvous_by_store(rendezvous *call, const collate_store *store,
                                   collate_error *error) {
    static atomic_uint groups;
    exchange self = {call, store, groups++};
    return call->own.rank == 0 ? lead(&self, error) : follow(&self, error);
}
