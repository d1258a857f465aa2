/* Whether all ranks read the same data by the same plan. */
#include <inttypes.h>
#include <stdlib.h>

#include "group/group.h"

typedef struct {
    uint64_t fingerprint;
    int64_t epoch, step;
} reading;

static collate_status compare_readings(const collate_bytes *parts, int count,
                                       collate_error *error) {
    const reading *first = parts[0].data;
    rank_list plans = {0}, places = {0};
    for (int rank = 1; rank < count; rank++) {
        const reading *other = parts[rank].data;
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

collate_status collate_group_check_loader(collate_group *group, const collate_loader *loader,
                                          collate_error *error) {
    REQUIRE(error, group);
    REQUIRE(error, loader);
    const collate_stats *stats = collate_loader_stats(loader);
    reading own = {collate_loader_fingerprint(loader), stats->epoch, stats->step};
    collate_bytes *parts;
    TRY(group_gather(group, &own, sizeof own, &parts, error));
    collate_status status = compare_readings(parts, group->member.world_size, error);
    free(parts);
    return status;
}
