#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/size.h"

enum { LONGEST_WORD = 64, SHORTEST_PREFIX = 4 };

#define NO_BUFFER " Each epoch is planned whole, so no buffer is needed; leave it out."
#define NO_PROCESSES " Workers are threads that always persist; leave it out."
#define NO_PINNING " Batches arrive on the GPU already; leave it out."
#define OWN_EDGES " The edges follow from the lengths; give only their number."

static const struct {
    const char *theirs, *ours, *advice; /* `ours` is empty where we have no such option */
} other_names[] = {
    {"batch_duration", "batch_seconds", ""},
    {"batch_sampler", "", " See batch_seconds and buckets, or set_batches for your own."},
    {"bucket_buffer_size", "", NO_BUFFER},
    {"bucket_duration_bins", "buckets", OWN_EDGES},
    {"buffer_size", "", NO_BUFFER},
    {"collate_fn", "", " Batches are padded and stacked already; see pad_value, layout and sort."},
    {"duration_bins", "buckets", OWN_EDGES},
    {"filter", "", " To leave records out, see subset, split, min_seconds and max_seconds."},
    {"generator", "seed", ""},
    {"max_cuts", "batch_size", ""},
    {"max_duration", "batch_seconds",
     " That is Lhotse's limit on a batch. NeMo's limit on a clip is max_seconds."},
    {"max_frames", "batch_length", ""},
    {"max_samples", "batch_length", ""},
    {"min_duration", "min_seconds", ""},
    {"multiprocessing_context", "", NO_PROCESSES},
    {"num_buckets", "buckets", ""},
    {"num_filters", "n_mels", ""},
    {"num_mel_bins", "n_mels", ""},
    {"num_replicas", "world_size", ""},
    {"num_workers", "workers", ""},
    {"persistent_workers", "", NO_PROCESSES},
    {"pin_memory", "", NO_PINNING},
    {"pin_memory_device", "", NO_PINNING},
    {"prefetch_factor", "prefetch", ""},
    {"quadratic_duration", "quadratic_seconds", ""},
    {"sampler", "", " The order is DistributedSampler's already; see shuffle, seed and tail."},
    {"sampling_rate", "sample_rate", ""},
    {"shuffle_buffer_size", "", NO_BUFFER},
    {"worker_init_fn", "", NO_PROCESSES},
};

suggestion suggest_option(const char *name) {
    for (size_t i = 0; i < COUNT_OF(other_names); i++)
        if (strcmp(name, other_names[i].theirs) == 0)
            return (suggestion){.word = other_names[i].ours, .advice = other_names[i].advice};
    return (suggestion){.word = name, .advice = ""};
}

static int fold(char letter) {
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

/* Letters that are added, dropped, changed or swapped with their neighbour. */
static size_t count_typos(const char *a, size_t a_size, const char *b, size_t b_size) {
    int64_t rows[3][LONGEST_WORD + 1] = {{0}};
    for (size_t j = 0; j <= b_size; j++)
        rows[0][j] = (int64_t)j;
    for (size_t i = 1; i <= a_size; i++) {
        int64_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = (int64_t)i;
        for (size_t j = 1; j <= b_size; j++) {
            int64_t changed = above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            row[j] = size_min(changed, size_min(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = size_min(row[j], two_above[j - 2] + 1);
        }
    }
    return (size_t)rows[a_size % 3][b_size];
}

void suggest_offer(suggestion *self, const char *candidate) {
    size_t length = strnlen(self->word, LONGEST_WORD);
    size_t distance = count_typos(self->word, length, candidate, strnlen(candidate, LONGEST_WORD));
    bool is_prefix = length >= SHORTEST_PREFIX && strncmp(candidate, self->word, length) == 0;
    bool is_near = is_prefix || distance <= (length + 2) / 5;
    if (is_near && (!self->best || distance < self->distance)) {
        self->best = candidate;
        self->distance = distance;
    }
}
