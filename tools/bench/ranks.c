/* collate-bench under a launcher, where all ranks measure at the same time. */
#include <string.h>

#include "bench/bench.h"

/* With the options rank and world_size, the user asks for one rank's share and no more. */
collate_status ranks_join(const collate_options *options, collate_group **group,
                          collate_error *error) {
    TRY(collate_group_detect(options, group, error));
    const collate_member *me = collate_group_member(*group);
    bool is_alone = me->world_size == 1 || strcmp(me->launcher, "options") == 0;
    collate_group_close(*group);
    *group = NULL;
    if (is_alone)
        return COLLATE_OK;
    TRY(collate_group_open(options, NULL, group, error));
    return collate_group_barrier(*group, error); /* fails now if there is no engine */
}

collate_status ranks_gather(collate_group *group, const void *data, size_t size,
                            const collate_bytes **parts, collate_error *error) {
    TRY(collate_group_all_gather(group, data, size, parts, error));
    for (int rank = 0; rank < collate_group_member(group)->world_size; rank++)
        if ((*parts)[rank].size != size)
            return FAIL(error, COLLATE_ERROR_GROUP, "rank %d has another version of collate-bench",
                        rank);
    return COLLATE_OK;
}

collate_status ranks_agree(collate_group *group, collate_status status, collate_error *error) {
    if (!group || status == COLLATE_ERROR_GROUP)
        return status;
    collate_error own = {0};
    if (status != COLLATE_OK)
        error_set(&own, status, "%s", error->message);
    const collate_bytes *parts;
    TRY(ranks_gather(group, &own, sizeof own, &parts, error));
    for (int rank = 0; rank < collate_group_member(group)->world_size; rank++) {
        const collate_error *other = parts[rank].data;
        if (other->status != COLLATE_OK)
            return FAIL(error, other->status, "rank %d: %s", rank, other->message);
    }
    return COLLATE_OK;
}

bool ranks_leads_node(const collate_group *group) {
    return !group || collate_group_member(group)->local_rank == 0;
}

collate_status ranks_share_folder(collate_group *group, char folder[PATH_MAX],
                                  collate_error *error) {
    if (!group)
        return COLLATE_OK;
    struct offer {
        int node;
        char folder[PATH_MAX];
    } own = {.node = collate_group_member(group)->node};
    if (ranks_leads_node(group))
        memcpy(own.folder, folder, strlen(folder));
    const collate_bytes *parts;
    TRY(ranks_gather(group, &own, sizeof own, &parts, error));
    for (int rank = 0; rank < collate_group_member(group)->world_size; rank++) {
        const struct offer *other = parts[rank].data;
        if (!ranks_leads_node(group) && other->node == own.node && other->folder[0])
            memcpy(folder, other->folder, PATH_MAX);
    }
    return COLLATE_OK;
}
