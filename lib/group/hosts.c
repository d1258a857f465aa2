/* Gathering the ranks' hosts and GPUs. */
#include "group/group.h"

collate_status hosts_gather(collate_group *group, const rank_entry *own, collate_error *error) {
    TRY(group_gather(group, own, sizeof *own, &group->ranks, error));
    for (int rank = 0; rank < group->member.world_size; rank++) {
        if (group->ranks[rank].size != sizeof *own)
            return FAIL(error, COLLATE_ERROR_GROUP, "rank %d has another version of libcollate",
                        rank);
        rank_entry_terminate((rank_entry *)group->ranks[rank].data);
    }
    roll_count(group->ranks, &group->member);
    return COLLATE_OK;
}

collate_status collate_group_summary(collate_group *group, const char **text,
                                     collate_error *error) {
    REQUIRE(error, text);
    *text = NULL;
    REQUIRE(error, group);
    if (!group->ranks)
        return group_check(group, error);
    collate_status status = COLLATE_OK;
    if (!group->summary.data)
        status = roll_describe(group->ranks, &group->member, &group->summary, error);
    if (status != COLLATE_OK)
        buffer_free(&group->summary);
    *text = group->summary.data;
    return status;
}
