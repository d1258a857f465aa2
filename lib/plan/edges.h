/* The edges of buckets, and choosing those that leave the least padding. */
#pragma once

#include "base/error.h"

enum { MOST_BUCKETS = 256 }; /* so that a byte names one */

/* A record belongs to the first bucket that holds both its length and its label's length. The last
 * bucket holds everything. Nested ones have each length several times, with rising labels. */
typedef struct {
    int count;
    bool by_label; /* otherwise `labels` is all zeros */
    bool are_nested;
    int64_t lengths[MOST_BUCKETS], labels[MOST_BUCKETS];
} bucket_edges;

/* The first of the edges that is at least `length`, or else the last. It masks, since lengths come
 * in no order and a branch would be missed half of the time. */
static inline int edges_search(const int64_t *edges, int count, int64_t length) {
    size_t first = 0;
    for (size_t left = (size_t)count; left > 1; left -= left / 2)
        first += (size_t)((edges[first + left / 2 - 1] - length) >> 63) & left / 2;
    return (int)first;
}

bool edges_equal(const bucket_edges *a, const bucket_edges *b);

/* Counts of lengths: exact up to 2,047, and within a part in a thousand from there. */
typedef struct {
    struct length_bin {
        int64_t count, longest;
    } * bins;
    int64_t total; /* of the lengths */
} length_histogram;

collate_status histogram_create(length_histogram *histogram, collate_error *error);
void histogram_free(length_histogram *histogram);
/* A count of 0 only makes sure that the edges reach that far. */
void histogram_add(length_histogram *histogram, int64_t length, int64_t count);

/* Sets `count` and `lengths` for at most `wanted` buckets. It uses the histogram up. */
collate_status edges_choose(bucket_edges *edges, length_histogram *histogram, int wanted,
                            collate_error *error);
