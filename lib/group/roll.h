/* What is said of all ranks, once their entries are gathered. It has no state, so Python, whose
 * collectives are PyTorch's, links a copy. */
#pragma once

#include "backend/engine.h"
#include "base/buffer.h"

/* It has no padding, which would go out unwritten. */
typedef struct {
    int32_t rank, world_size;
    int32_t device, engine;
    char host[72];
    gpu_identity gpu;
} rank_entry;

/* Where a rank's loader is. */
typedef struct {
    uint64_t fingerprint;
    int64_t epoch, step;
} loader_reading;

/* "rank 2" or "ranks 2, 5-7": add them in order to a list of all zeros. */
typedef struct {
    char text[400];
    int count, first, last;
    int used; /* of `text`, before the run from `first` to `last` */
} rank_list;

void rank_list_add(rank_list *list, int rank);

static inline const char *rank_list_noun(const rank_list *list) {
    return list->count == 1 ? "rank" : "ranks";
}

/* In these, `ranks` has a rank_entry for each of the member's ranks. */

/* Fills in what the launcher did not say of the member's node. */
void roll_count(const collate_bytes *ranks, collate_member *member);
/* Appends the text of collate_group_summary, and keeps a zero byte past its end. */
collate_status roll_describe(const collate_bytes *ranks, const collate_member *member, buffer *text,
                             collate_error *error);

/* Fails unless every rank has the loader_reading of rank 0. */
collate_status roll_compare(const collate_bytes *readings, int count, collate_error *error);
