/* Which records an epoch has, and how often: the filter, and the weights of several datasets.
 *
 * Each dataset's records stand in a fixed ring, and an epoch takes its share from where the last
 * one stopped. So in any run of epochs, no record comes more than once more than another. */
#pragma once

#include "base/error.h"
#include "plan/lengths.h"

/* Keeps the records whose stored length in `field` is from `least` to `most`. */
typedef struct {
    int field;
    int64_t least, most;
} length_filter;

typedef struct {
    int64_t part_count;
    const int64_t *part_offsets; /* [part_count + 1]: each dataset's first record */
    const double *weights;       /* [part_count], or NULL for every record once */
    length_filter filters[2];
    int filter_count;
    bool shuffle;
    uint64_t seed;
} roster_config;

typedef struct {
    int64_t first, kept; /* its ring, in `records` */
    int64_t share;       /* of an epoch's entries */
} roster_part;

typedef struct {
    roster_part *parts;
    int64_t part_count;
    uint32_t *records; /* those that are kept; NULL for all, in stored order */
    int64_t stored, kept, too_short, too_long;
    int64_t entries; /* of each epoch */
    bool repeats;    /* whether an epoch has some record more than once */
    bool varies;     /* whether epochs differ in their records */
} roster;

/* Call roster_free afterwards, even after a failure. */
collate_status roster_make(roster *roster, const roster_config *config,
                           const length_source *lengths, collate_error *error);
void roster_free(roster *roster);

static inline int64_t roster_kept(const roster *roster, int64_t position) {
    return roster->records ? roster->records[position] : position;
}

/* Goes through an epoch's entries, one dataset after another. */
typedef struct {
    const roster *roster;
    int64_t epoch, next_part;
    int64_t first, end, at, left; /* of the dataset that it is in */
} roster_walk;

void roster_walk_on(roster_walk *walk);

/* Call it once for each of the roster's entries, on a walk that starts as {roster, epoch}. */
static inline int64_t roster_next(roster_walk *walk) {
    while (walk->left == 0)
        roster_walk_on(walk);
    if (walk->at == walk->end)
        walk->at = walk->first;
    walk->left--;
    return roster_kept(walk->roster, walk->at++);
}
