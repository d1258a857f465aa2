#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/harness.h"

enum { RECORDS = 61, STEPS = 16 /* of 4 */ };

static int64_t first_record(collate_batch *batch) {
    assert_sample_batch(batch);
    int64_t record = *(const int64_t *)collate_batch_get(batch, "record_index")->host;
    collate_batch_release(batch);
    return record;
}

static void list_epochs(const char *path, const collate_options *options,
                        int64_t firsts[3][STEPS]) {
    collate_loader *loader = open_loader(path, options);
    for (int epoch = 0; epoch < 3; epoch++) {
        collate_batch *batch;
        for (int step = 0; step < STEPS; step++) {
            OK(collate_loader_next(loader, NULL, &batch, &error));
            firsts[epoch][step] = first_record(batch);
        }
        cr_assert_eq(collate_loader_next(loader, NULL, &batch, &error), COLLATE_END);
        cr_assert_null(batch);
    }
    cr_assert_eq(collate_loader_stats(loader)->records, 3 * RECORDS);
    collate_loader_close(loader);
}

static void check_order_on(const char *device) {
    static const char *const machines[] = {"workers=2 prefetch=1", "workers=7 prefetch=3 io=mmap",
                                           "workers=3 prefetch=40 verify=false"};
    const char *path = sample_dataset(RECORDS);
    int64_t wanted[3][STEPS], got[3][STEPS];
    list_epochs(path, options_from("device=cpu batch_size=4 workers=1"), wanted);
    cr_assert(memcmp(wanted[0], wanted[1], sizeof *wanted) != 0);
    for (int i = 0; i < 3; i++) {
        list_epochs(path, options_from("device=%s batch_size=4 %s", device, machines[i]), got);
        cr_assert(memcmp(got, wanted, sizeof got) == 0, "%s", machines[i]);
    }
}

Test(loader, batches_do_not_depend_on_the_workers) {
    check_order_on("cpu");
}

Test(loader, cuda_gives_the_same_batches, .init = need_cuda) {
    check_order_on("cuda");
}

static void check_seeks_on(const char *device) {
    const char *path = sample_dataset(RECORDS);
    const collate_options *options = options_from("device=%s batch_size=4 workers=3", device);
    int64_t wanted[3][STEPS];
    list_epochs(path, options, wanted);
    collate_loader *loader = open_loader(path, options);
    for (int i = 0; i < 100; i++) {
        int64_t epoch = random() % 2, step = random() % (STEPS + 1), at = epoch * STEPS + step;
        OK(collate_loader_seek(loader, epoch, step, &error));
        for (int64_t end = at + random() % 3; at < end; at++)
            cr_assert_eq(first_record(next_batch(loader, NULL)), wanted[at / STEPS][at % STEPS]);
    }
    FAILS(collate_loader_seek(loader, 0, STEPS + 1, &error), COLLATE_ERROR_ARGUMENT, "16 steps");
    collate_loader_close(loader);
}

Test(loader, a_seek_lands_on_the_planned_batch) {
    check_seeks_on("cpu");
}

Test(loader, a_seek_lands_on_the_planned_batch_on_cuda, .init = need_cuda) {
    check_seeks_on("cuda");
}

Test(loader, reads_ahead_across_the_end_of_an_epoch) {
    const char *path = sample_dataset(4);
    collate_loader *loader = open_loader(path, options_from("device=cpu batch_size=4 workers=1"));
    collate_batch_release(next_batch(loader, NULL));
    /* Neither seek moves past a batch, so what was read ahead stays, and needs the file no more. */
    OK(collate_loader_seek(loader, 1, 0, &error));
    OK(collate_loader_wait(loader, 60, &error));
    OK(collate_loader_seek(loader, 0, 1, &error));
    cr_assert_eq(truncate(scratch("sample/shard-00000.h5"), 0), 0);
    first_record(next_batch(loader, NULL));
    cr_assert_eq(collate_loader_stats(loader)->epoch, 1);
    collate_loader_close(loader);
}

Test(loader, a_failed_batch_fails_until_a_seek) {
    const char *path = sample_dataset(RECORDS), *shard = scratch("sample/shard-00001.h5");
    cr_assert_eq(rename(shard, scratch("away")), 0);
    collate_loader *loader = open_loader(path, options_from("device=cpu shuffle=false"));
    for (int record = 0; record < 6; record++)
        cr_assert_eq(first_record(next_batch(loader, NULL)), record);
    collate_batch *batch;
    for (int i = 0; i < 2; i++)
        FAILS(collate_loader_next(loader, NULL, &batch, &error), COLLATE_ERROR_NOT_FOUND,
              "shard-00001.h5: record \"6\", field \"audio\"");
    cr_assert_eq(rename(scratch("away"), shard), 0);
    OK(collate_loader_seek(loader, 0, 6, &error));
    cr_assert_eq(first_record(next_batch(loader, NULL)), 6);
    collate_loader_close(loader);
}

Test(loader, the_steady_state_allocates_nothing) {
    collate_loader *loader = open_loader(
        sample_dataset(RECORDS), options_from("device=cpu batch_size=9 sort=descending workers=1"));
    collate_batch *held = next_batch(loader, NULL);
    int64_t before = allocations_so_far();
    for (int i = 0; i < 200; i++) {
        collate_batch *batch = next_batch(loader, NULL);
        collate_batch_release(held);
        held = batch;
    }
    cr_assert_eq(allocations_so_far(), before);
    collate_batch_release(held);
    collate_loader_close(loader);
}

Test(loader, any_failing_allocation_gives_an_error) {
    const char *path = sample_dataset(8);
    const collate_options *options = options_from("device=cpu batch_size=8 workers=1 prefetch=1");
    bool reached = true;
    for (int64_t nth = 1; reached; nth++) {
        int64_t before = allocations_so_far();
        fail_allocation(nth);
        collate_loader *loader;
        collate_batch *batch = NULL;
        collate_status status = collate_loader_open(path, options, &loader, &error);
        if (status == COLLATE_OK)
            status = collate_loader_next(loader, NULL, &batch, &error);
        collate_loader_close(loader);
        fail_allocation(0);
        reached = allocations_so_far() - before >= nth;
        cr_assert_eq(status, reached ? COLLATE_ERROR_MEMORY : COLLATE_OK, "%s", error.message);
        collate_batch_release(batch);
    }
}

Test(loader, more_shards_than_descriptors_work) {
    const char *path = sample_dataset(900);
    cr_assert_eq(access(scratch("sample/shard-00070.h5"), F_OK), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, 48}), 0);
    collate_loader *loader = open_loader(path, options_from("device=cpu batch_size=3 workers=4"));
    for (int i = 0; i < 300; i++)
        first_record(next_batch(loader, NULL));
    collate_loader_close(loader);
}

Test(loader, a_forked_child_gets_an_error) {
    collate_loader *loader = open_loader(sample_dataset(8), options_from("device=cpu"));
    collate_batch *held = next_batch(loader, NULL), *batch;
    pid_t child = fork();
    if (child == 0) {
        collate_status status = collate_loader_next(loader, NULL, &batch, &error);
        collate_batch_release(held);
        collate_loader_close(loader);
        _exit(status != COLLATE_ERROR_STATE);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
    first_record(held);
    collate_loader_close(loader);
}

Test(loader, batches_that_do_not_fit_name_the_longest_record) {
    collate_loader *loader;
    FAILS(collate_loader_open(sample_dataset(8),
                              options_from("device=cpu batch_size=8 prefetch=1024 "
                                           "pad_to_multiple=audio:2000000000"),
                              &loader, &error),
          COLLATE_ERROR_MEMORY, "The longest record is \"5\"");
    cr_assert_null(loader);
}
