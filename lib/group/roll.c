#include "group/roll.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rank_list_add(rank_list *list, int rank) {
    enum { LONGEST_RUN = 32 };
    if (list->count == 0 || rank != list->last + 1) {
        list->used = (int)strlen(list->text);
        list->first = rank;
    }
    list->count++;
    list->last = rank;
    char *end = list->text + list->used;
    const char *comma = list->used ? ", " : "";
    if (list->used + 2 * LONGEST_RUN > (int)sizeof list->text) {
        if (end[-1] != '.')
            snprintf(end, LONGEST_RUN, ", ...");
    } else if (list->first == rank) {
        snprintf(end, LONGEST_RUN, "%s%d", comma, rank);
    } else {
        snprintf(end, LONGEST_RUN, "%s%d-%d", comma, list->first, rank);
    }
}

static const rank_entry *entry_of(const collate_bytes *ranks, int rank) {
    return ranks[rank].data;
}

static bool share_host(const collate_bytes *ranks, int rank, int other) {
    return strcmp(entry_of(ranks, rank)->host, entry_of(ranks, other)->host) == 0;
}

/* It looks backwards, since a host's ranks mostly come in a row. */
static bool is_first_on_host(const collate_bytes *ranks, int rank) {
    for (int other = rank - 1; other >= 0; other--)
        if (share_host(ranks, rank, other))
            return false;
    return true;
}

static void fill_in(int *unknown, int value) {
    if (*unknown < 0)
        *unknown = value;
}

void roll_count(const collate_bytes *ranks, collate_member *member) {
    int neighbours = 0, hosts = 0;
    for (int rank = 0; rank < member->world_size; rank++) {
        if (rank == member->rank)
            fill_in(&member->local_rank, neighbours);
        if (share_host(ranks, rank, member->rank) && neighbours++ == 0)
            fill_in(&member->node, hosts);
        hosts += is_first_on_host(ranks, rank);
    }
    fill_in(&member->local_size, neighbours);
    fill_in(&member->node_count, hosts);
}

/* Keeps a zero byte past the end. */
PRINTF_LIKE(3, 4)
static collate_status print(buffer *text, collate_error *error, const char *format, ...) {
    char piece[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    TRY(buffer_append(text, piece, (int64_t)strlen(piece) + 1, error));
    text->size--;
    return COLLATE_OK;
}

static int next_on_host(const collate_bytes *ranks, int count, int rank) {
    for (int next = rank + 1; next < count; next++)
        if (share_host(ranks, rank, next))
            return next;
    return -1;
}

/* "gpu03: ranks 0-1 on cuda:0, cuda:1 (NVIDIA H100)" */
static collate_status describe_host(const collate_bytes *ranks, int count, int first, buffer *text,
                                    collate_error *error) {
    rank_list list = {0};
    for (int rank = first; rank >= 0; rank = next_on_host(ranks, count, rank))
        rank_list_add(&list, rank);
    TRY(print(text, error, "\n%s: %s %s on ", entry_of(ranks, first)->host, rank_list_noun(&list),
              list.text));
    for (int rank = first, next; rank >= 0; rank = next) {
        const rank_entry *entry = entry_of(ranks, rank);
        next = next_on_host(ranks, count, rank);
        bool ends_run = next < 0 || strcmp(entry->gpu.name, entry_of(ranks, next)->gpu.name) != 0;
        const char *comma = next < 0 ? "" : ", ";
        if (entry->device == COLLATE_CPU && ends_run)
            TRY(print(text, error, "the CPU%s", comma));
        else if (ends_run)
            TRY(print(text, error, "cuda:%d (%s)%s", entry->device, entry->gpu.name, comma));
        else if (entry->device != COLLATE_CPU)
            TRY(print(text, error, "cuda:%d, ", entry->device));
    }
    return COLLATE_OK;
}

collate_status roll_describe(const collate_bytes *ranks, const collate_member *member, buffer *text,
                             collate_error *error) {
    TRY(print(text, error, "world size %d, launcher %s, engine %s", member->world_size,
              member->launcher, member->engine));
    for (int rank = 0; rank < member->world_size; rank++)
        if (is_first_on_host(ranks, rank))
            TRY(describe_host(ranks, member->world_size, rank, text, error));
    return COLLATE_OK;
}

collate_status roll_compare(const collate_bytes *parts, int count, collate_error *error) {
    const loader_reading *first = parts[0].data;
    rank_list plans = {0}, places = {0};
    for (int rank = 1; rank < count; rank++) {
        const loader_reading *other = parts[rank].data;
        if (parts[rank].size != sizeof *other || other->fingerprint != first->fingerprint)
            rank_list_add(&plans, rank);
        else if (other->epoch != first->epoch || other->step != first->step)
            rank_list_add(&places, rank);
    }
    if (plans.count > 0)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "the dataset or the plan of %s %s differs from rank 0's. Give every rank the "
                    "same files, seed and batch options.",
                    rank_list_noun(&plans), plans.text);
    if (places.count > 0)
        return FAIL(error, COLLATE_ERROR_GROUP,
                    "the position of %s %s differs from rank 0's, which is epoch %" PRId64
                    ", step %" PRId64,
                    rank_list_noun(&places), places.text, first->epoch, first->step);
    return COLLATE_OK;
}
