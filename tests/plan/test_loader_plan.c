/* The planner through the C API, with workers running. */
#include <stdio.h>
#include <stdlib.h>

#include "harness/harness.h"

enum { RECORDS = 61, STEPS = 40 };

#define BUDGET "device=cpu batch_length=400000 buckets=4 "

static const char *twice(const char *path) {
    static char list[1024];
    cr_assert_lt(snprintf(list, sizeof list, "%s,%s", path, path), (int)sizeof list);
    return list;
}

static uint64_t take(collate_loader *loader) {
    collate_batch *batch = next_batch(loader, NULL);
    assert_sample_batch(batch);
    const collate_tensor *records = collate_batch_get(batch, "record_index");
    uint64_t sum = 0;
    for (int64_t i = 0; i < records->shape[0]; i++)
        sum = sum * 1009 + (uint64_t)((const int64_t *)records->host)[i] + 1;
    collate_batch_release(batch);
    return sum;
}

Test(loader, a_restore_lands_on_the_batch_after_the_state) {
    const char *path = sample_dataset(RECORDS);
    collate_loader *first = open_loader(path, options_from(BUDGET "workers=1"));
    collate_loader *second = open_loader(path, options_from(BUDGET "workers=3 prefetch=5"));
    char *states[STEPS];
    uint64_t wanted[STEPS];
    for (int i = 0; i < STEPS; i++) {
        OK(collate_loader_state(first, &states[i], &error));
        wanted[i] = take(first);
    }
    cr_assert_gt(collate_loader_stats(first)->epoch, 0);
    for (int i = 0; i < STEPS; i++) {
        int at = i * 7 % (STEPS - 1);
        OK(collate_loader_restore(second, states[at], &error));
        cr_assert_eq(take(second), wanted[at]);
        FAILS(collate_loader_restore(second, "{", &error), COLLATE_ERROR_ARGUMENT, "not JSON");
        cr_assert_eq(take(second), wanted[at + 1]);
    }
    for (int i = 0; i < STEPS; i++)
        free(states[i]);
    collate_loader_close(first);
    collate_loader_close(second);
}

Test(loader, planning_epochs_that_differ_allocates_nothing) {
    collate_loader *loader =
        open_loader(twice(sample_dataset(RECORDS)),
                    options_from(BUDGET "weights=2,1 global_counts=true workers=1"));
    collate_batch_release(next_batch(loader, NULL));
    int64_t before = allocations_so_far();
    while (collate_loader_stats(loader)->epoch < 3)
        collate_batch_release(next_batch(loader, NULL));
    cr_assert_eq(allocations_so_far(), before);
    collate_loader_close(loader);
}

static uint64_t fingerprint(const char *path, const char *more) {
    collate_loader *loader =
        open_loader(path, options_from(BUDGET "rank=0 world_size=2 workers=1 %s", more));
    uint64_t value = collate_loader_fingerprint(loader);
    collate_loader_close(loader);
    return value;
}

Test(planner, the_fingerprint_follows_the_dataset_and_the_plan) {
    static const char *const others[] = {"seed=1",       "shuffle=false",      "world_size=3",
                                         "tail=drop",    "buckets=2",          "batch_size=2",
                                         "min_length=2", "largest_first=true", "weights=1"};
    const char *path = sample_dataset(RECORDS);
    uint64_t own = fingerprint(path, "seed=0");
    cr_assert_eq(fingerprint(path, "rank=1 workers=2 prefetch=1 fields=audio"), own);
    cr_assert_neq(fingerprint(twice(path), "seed=0"), own);
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        cr_assert_neq(fingerprint(path, others[i]), own, "%s", others[i]);
}
