/* What every rank knows of the others: their hosts and their GPUs. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "group/group.h"

static const rank_entry *entry_of(const collate_group *group, int rank) {
    return group->ranks[rank].data;
}

static bool share_host(const collate_group *group, int rank, int other) {
    return strcmp(entry_of(group, rank)->host, entry_of(group, other)->host) == 0;
}

/* It looks backwards, since a host's ranks mostly come in a row. */
static bool is_first_on_host(const collate_group *group, int rank) {
    for (int other = rank - 1; other >= 0; other--)
        if (share_host(group, rank, other))
            return false;
    return true;
}

static void fill_in(int *unknown, int value) {
    if (*unknown < 0)
        *unknown = value;
}

collate_status hosts_gather(collate_group *group, const rank_entry *own, collate_error *error) {
    collate_member *member = &group->member;
    TRY(group_gather(group, own, sizeof *own, &group->ranks, error));
    int neighbours = 0, hosts = 0;
    for (int rank = 0; rank < member->world_size; rank++) {
        if (group->ranks[rank].size != sizeof *own)
            return FAIL(error, COLLATE_ERROR_GROUP, "rank %d has another version of libcollate",
                        rank);
        rank_entry_terminate((rank_entry *)group->ranks[rank].data);
    }
    for (int rank = 0; rank < member->world_size; rank++) {
        if (rank == member->rank)
            fill_in(&member->local_rank, neighbours);
        if (share_host(group, rank, member->rank) && neighbours++ == 0)
            fill_in(&member->node, hosts);
        hosts += is_first_on_host(group, rank);
    }
    fill_in(&member->local_size, neighbours);
    fill_in(&member->node_count, hosts);
    return COLLATE_OK;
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

static int next_on_host(const collate_group *group, int rank) {
    for (int next = rank + 1; next < group->member.world_size; next++)
        if (share_host(group, rank, next))
            return next;
    return -1;
}

/* "gpu03: ranks 0-1 on cuda:0, cuda:1 (NVIDIA H100)" */
static collate_status describe_host(collate_group *group, int first, collate_error *error) {
    buffer *text = &group->summary;
    rank_list ranks = {0};
    for (int rank = first; rank >= 0; rank = next_on_host(group, rank))
        rank_list_add(&ranks, rank);
    TRY(print(text, error, "\n%s: %s %s on ", entry_of(group, first)->host, rank_list_noun(&ranks),
              ranks.text));
    for (int rank = first, next; rank >= 0; rank = next) {
        const rank_entry *entry = entry_of(group, rank);
        next = next_on_host(group, rank);
        bool ends_run = next < 0 || strcmp(entry->gpu.name, entry_of(group, next)->gpu.name) != 0;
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

collate_status collate_group_summary(collate_group *group, const char **text,
                                     collate_error *error) {
    REQUIRE(error, text);
    *text = NULL;
    REQUIRE(error, group);
    if (!group->ranks)
        return group_check(group, error);
    const collate_member *member = &group->member;
    if (!group->summary.data) {
        collate_status status =
            print(&group->summary, error, "world size %d, launcher %s, engine %s",
                  member->world_size, member->launcher, member->engine);
        for (int rank = 0; rank < member->world_size && status == COLLATE_OK; rank++)
            if (is_first_on_host(group, rank))
                status = describe_host(group, rank, error);
        if (status != COLLATE_OK) {
            buffer_free(&group->summary);
            return status;
        }
    }
    *text = group->summary.data;
    return COLLATE_OK;
}
