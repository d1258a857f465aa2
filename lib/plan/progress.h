/* What earlier runs have received of an epoch, in terms that no world size or batch size enters.
 *
 * An epoch's entries have one order. A tally says: of those that the tallies before it left, the
 * first so many of each of these buckets. All zeros is no progress. */
#pragma once

#include "base/buffer.h"
#include "plan/edges.h"

typedef struct {
    bucket_edges edges;
    int64_t counts[MOST_BUCKETS];
} tally;

typedef struct {
    int64_t epoch;
    bool in_sampler_order; /* the order of the run that began the epoch, which had no buckets */
    buffer tallies;
} progress;

/* Adds to the last tally if the buckets are the same, so a chain of resumes does not grow. */
collate_status progress_add(progress *progress, const tally *more, collate_error *error);
void progress_free(progress *progress);

static inline bool progress_covers(const progress *progress, int64_t epoch) {
    return progress->tallies.size > 0 && progress->epoch == epoch;
}
