/* Which records an epoch has, and how often: the choice, the filter and the weights.
 *
 * With only the weights of datasets, each one's records stand in a fixed ring, and an epoch takes
 * its share from where the last one stopped. So in any run of epochs, no record comes more than
 * once more than another.
 *
 * Once records are weighed, each is due a number of times in an epoch, and comes that often,
 * rounded up or down. Their dues lie end to end around a circle, on which an epoch puts a mark at
 * every whole number from its own offset. So all epochs have the same number of entries. */
#pragma once

#include "base/error.h"
#include "plan/lengths.h"

/* Keeps the records whose stored length in `field` is from `least` to `most`. */
typedef struct {
    int field;
    int64_t least, most;
} length_filter;

/* It is on if any of these is. Weights are finite and not negative, and 0 leaves a record out. */
typedef struct {
    /* Multiplies `weights`, which start at 1; or NULL. */
    collate_status (*of_records)(const void *context, const uint32_t *records, int64_t count,
                                 double *weights, collate_error *error);
    const void *context;
    bool by_length;  /* the datasets' shares count their lengths in `field`, and not records */
    bool by_size;    /* they go by the datasets' sizes to the power of: */
    double exponent; /* and also by `weights`, if there are any */
    int field;
} weighing;

typedef struct {
    int64_t part_count;
    const int64_t *part_offsets; /* [part_count + 1]: each dataset's first record */
    const double *weights;       /* [part_count], or NULL for every record once */
    const bool *chosen;          /* for each stored record, or NULL for all */
    weighing weighing;
    length_filter filters[2];
    int filter_count;
    bool shuffle;
    uint64_t seed;
} roster_config;

typedef struct {
    int64_t first, kept; /* its ring, in `records` */
    int64_t share;       /* of an epoch's entries; if records are weighed, on average */
} roster_part;

enum { DUE_BITS = 32 }; /* after the point */

/* An item numbers a take in 32 bits: a record's first is the record, and the rest follow them. */
typedef struct {
    roster_part *parts;
    int64_t part_count;
    uint32_t *records; /* those that are kept; NULL for all, in stored order */
    int64_t stored, kept, too_short, too_long;
    int64_t not_chosen; /* or of weight 0 */
    int64_t entries;    /* of each epoch */
    int64_t items;
    bool repeats; /* whether an epoch has some record more than once */
    bool varies;  /* whether epochs differ in their records */

    /* Only if records are weighed: */
    uint64_t *dues;       /* for each that is kept */
    uint32_t *phases;     /* the fraction of the place on the circle at which that begins */
    int64_t *later_takes; /* of the items from `stored` on */
} roster;

/* Call roster_free afterwards, even after a failure. */
collate_status roster_make(roster *roster, const roster_config *config,
                           const length_source *lengths, collate_error *error);
void roster_free(roster *roster);

static inline int64_t roster_kept(const roster *roster, int64_t position) {
    return roster->records ? roster->records[position] : position;
}

static inline int64_t roster_take(const roster *roster, int64_t item) {
    return item < roster->stored ? item : roster->later_takes[item - roster->stored];
}

/* Goes through an epoch's entries, one dataset after another. */
typedef struct {
    const roster *roster;
    int64_t epoch, next_part;
    int64_t first, end, at, left; /* of the dataset that it is in */
    int64_t item, later_items;    /* with dues: the next of the record's, and those before them */
} roster_walk;

void roster_walk_on(roster_walk *walk);
int64_t roster_next_due(roster_walk *walk);

/* Gives an item. Call it once for each of the roster's entries, on a walk that starts as
 * {roster, epoch}. */
static inline int64_t roster_next(roster_walk *walk) {
    if (walk->roster->dues)
        return roster_next_due(walk);
    while (walk->left == 0)
        roster_walk_on(walk);
    if (walk->at == walk->end)
        walk->at = walk->first;
    walk->left--;
    return roster_kept(walk->roster, walk->at++);
}
