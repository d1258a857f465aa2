#include "plan/edges.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { BIN_BITS = 10, BINS = (64 - BIN_BITS) << BIN_BITS };

bool edges_equal(const bucket_edges *a, const bucket_edges *b) {
    size_t bytes = (size_t)(a->count - 1) * sizeof *a->lengths;
    return a->count == b->count && a->by_label == b->by_label && a->are_nested == b->are_nested &&
           memcmp(a->lengths, b->lengths, bytes) == 0 && memcmp(a->labels, b->labels, bytes) == 0;
}

collate_status histogram_create(length_histogram *histogram, collate_error *error) {
    *histogram = (length_histogram){.bins = calloc(BINS, sizeof *histogram->bins)};
    return histogram->bins ? COLLATE_OK : FAIL_MEMORY(error);
}

void histogram_free(length_histogram *histogram) {
    free(histogram->bins);
    histogram->bins = NULL;
}

void histogram_add(length_histogram *histogram, int64_t length, int64_t count) {
    int shift = 63 - BIN_BITS - __builtin_clzll((uint64_t)length | 1 << BIN_BITS);
    struct length_bin *bin = &histogram->bins[((int64_t)shift << BIN_BITS) + (length >> shift)];
    bin->count += count;
    bin->longest = size_max(bin->longest, length);
    histogram->total = size_add(histogram->total, length * count);
}

/* Drops the unused bins, and makes the counts running totals. Bin 0 then stands before them all. */
static int compact(struct length_bin *bins) {
    struct length_bin last = {0};
    int used = 0;
    for (int i = 0; i < BINS; i++) {
        struct length_bin bin = bins[i];
        if (bin.count == 0 && bin.longest == 0)
            continue;
        bins[used++] = last;
        last = (struct length_bin){last.count + bin.count, bin.longest};
    }
    bins[used] = last;
    return used;
}

/* One round of the dynamic programme: from the least padded size of each run of bins from the
 * first with some number of buckets, to that with one bucket more. */
typedef struct {
    const struct length_bin *bins;
    const int64_t *before;
    int64_t *after;
    int *cuts; /* the bin after which the added bucket begins */
} edge_round;

/* The best cut never moves left as the end moves right, so each half searches only its own side. */
static void solve(const edge_round *round, int low, int high, int first_cut, int last_cut) {
    if (low > high)
        return;
    const struct length_bin *bins = round->bins;
    int end = (low + high) / 2, best = first_cut;
    int64_t least = SIZE_HUGE;
    for (int cut = first_cut; cut <= last_cut && cut < end; cut++) {
        int64_t size = size_add(round->before[cut],
                                size_mul(bins[end].count - bins[cut].count, bins[end].longest));
        if (size < least) {
            least = size;
            best = cut;
        }
    }
    round->after[end] = least;
    round->cuts[end] = best;
    solve(round, low, end - 1, first_cut, best);
    solve(round, end + 1, high, best, last_cut);
}

static void find_edges(bucket_edges *edges, const struct length_bin *bins, int used, int64_t *sizes,
                       int *cuts) {
    int stride = used + 1;
    for (int i = 0; i < edges->count; i++) {
        edge_round round = {bins, sizes + i % 2 * stride, sizes + (i + 1) % 2 * stride,
                            cuts + i * stride};
        solve(&round, i + 1, used, i, i == 0 ? 0 : used - 1);
    }
    for (int i = edges->count - 1, end = used; i >= 0; i--) {
        edges->lengths[i] = bins[end].longest;
        end = cuts[i * stride + end];
    }
}

collate_status edges_choose(bucket_edges *edges, length_histogram *histogram, int wanted,
                            collate_error *error) {
    int used = compact(histogram->bins);
    edges->count = (int)size_min(size_min(wanted, used), MOST_BUCKETS);
    int64_t *sizes = calloc((size_t)used + 1, 2 * sizeof *sizes);
    int *cuts = calloc((size_t)used + 1, (size_t)edges->count * sizeof *cuts);
    bool has_room = sizes && cuts;
    if (has_room)
        find_edges(edges, histogram->bins, used, sizes, cuts);
    free(sizes);
    free(cuts);
    return has_room ? COLLATE_OK : FAIL_MEMORY(error);
}
