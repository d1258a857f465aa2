/* Many shards, long runs, and sizes that 32 bits do not hold. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"
#include "faults/faults.h"

#define GIB ((int64_t)1 << 30)

static void need_long_run(void) {
    if (!quick_or_long(false, true) || machine_memory() < 14 * GIB)
        cr_skip_test("it needs COLLATE_LONG=1 and 14 GiB of memory");
}

Test(scale, thousands_of_shards_need_only_64_descriptors) {
    int64_t shards = quick_or_long(500, 5000);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
    OK(write_small(scratch("many"), options_from("shard_bytes=1"), shards, 0));
    OK(write_small(scratch("one"), NULL, shards, 0));
    uint64_t wanted, digest;
    OK(digest_epoch(scratch("one"), options_from("device=cpu batch_size=32"), &wanted));
    static const char *const ways[] = {"io=pread", "io=mmap", "resident_bytes=all"};
    for (int i = 0; i < 3; i++) {
        OK(digest_epoch(scratch("many"),
                        options_from("device=cpu batch_size=32 workers=16 %s", ways[i]), &digest));
        cr_assert_eq(digest, wanted);
    }
    collate_dataset *dataset;
    OK(collate_dataset_open(scratch("many"), NULL, &dataset, &error));
    cr_assert_eq(collate_dataset_summary(dataset)->shards, shards);
    OK(collate_dataset_verify(dataset, NULL, NULL, &error));
    collate_dataset_close(dataset);
}

static int64_t resident_bytes(void) {
    char line[128], *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    cr_assert(file && fgets(line, sizeof line, file));
    fclose(file);
    cr_assert_gt(strtoll(line, &rest, 10), 0);
    return strtoll(rest, NULL, 10) * getpagesize();
}

static void take_batches(collate_loader *loader, int64_t count) {
    for (int64_t taken = 0; taken < count;) {
        collate_batch *batch;
        if (collate_loader_next(loader, NULL, &batch, &error) < 0)
            cr_assert_fail("%s", error.message);
        taken += batch != NULL;
        collate_batch_release(batch);
    }
}

Test(scale, memory_stays_flat_over_many_batches_and_epochs) {
    collate_loader *loader =
        open_loader(small_dataset("data", 60),
                    options_from("device=cpu workers=2 prefetch=8 batch_seconds=0.2 buckets=3 "
                                 "speed=0.9,1.0 crop_seconds=0.1"));
    take_batches(loader, 2000);
    int64_t before = resident_bytes(), allocations = allocations_so_far();
    take_batches(loader, quick_or_long(30000, 1000000));
    cr_assert_eq(allocations_so_far(), allocations);
    cr_assert_lt(resident_bytes() - before, 512 << 10);
    collate_loader_close(loader);
}

static uint8_t mark_of(int64_t at) {
    return (uint8_t)(1 + at % 251);
}

/* Zeros that are never touched, but for a mark in every `step` bytes. */
static uint8_t *marked_bytes(int64_t count, int64_t step) {
    uint8_t *bytes = calloc((size_t)count, 1);
    cr_assert(bytes);
    for (int64_t at = 0; at < count; at += step)
        bytes[at] = mark_of(at);
    return bytes;
}

Test(scale, a_shard_can_be_over_4_gib, .init = need_long_run) {
    enum { RECORDS = 70, BYTES = 64 << 20, STEP = 4099 };
    uint8_t *bytes = marked_bytes(BYTES + RECORDS, STEP);
    collate_writer *writer;
    OK(collate_writer_open(scratch("data"), options_from("shard_bytes=8G"), &writer, &error));
    for (int i = 0; i < RECORDS; i++) {
        collate_value value = {"x", COLLATE_UINT8, 1, {BYTES}, bytes + i, 0};
        OK(collate_writer_add(writer, &(collate_record){NULL, &value, 1}, &error));
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    struct stat shard;
    cr_assert(stat(scratch("data/shard-00000.h5"), &shard) == 0 && shard.st_size > 4 * GIB);
    for (int way = 0; way < 2; way++) {
        collate_loader *loader =
            open_loader(scratch("data"),
                        options_from("device=cpu shuffle=false io=%s", way ? "mmap" : "pread"));
        for (int i = 0; i < RECORDS; i++) {
            collate_batch *batch = next_batch(loader, NULL);
            cr_assert_eq(memcmp(collate_batch_get(batch, "x")->host, bytes + i, BYTES), 0);
            collate_batch_release(batch);
        }
        collate_loader_close(loader);
    }
    free(bytes);
}

enum { ROWS = 3, ROW = 800000000, ROW_STEP = 100000007 };

static collate_status collate_huge(const char *device, const char *layout, collate_batch **batch) {
    uint8_t *bytes = marked_bytes(ROW, ROW_STEP);
    collate_value full = {"x", COLLATE_UINT8, 1, {ROW}, bytes, 0}, shorter = full;
    shorter.shape[0] = ROW / 4 * 3;
    const collate_record records[ROWS] = {{NULL, &full, 1}, {NULL, &full, 1}, {NULL, &shorter, 1}};
    collate_collator *collator;
    OK(collate_collator_open(options_from("device=%s pad_value=x:255 layout=x:%s", device, layout),
                             &collator, &error));
    collate_status status = collate_collator_run(collator, records, ROWS, NULL, batch, &error);
    collate_collator_close(collator);
    free(bytes);
    return status;
}

static void check_huge_batch_on(const char *device) {
    for (int time_major = 0; time_major < 2; time_major++) {
        collate_batch *batch;
        OK(collate_huge(device, time_major ? "time_major" : "padded", &batch));
        for (int64_t row = 0; row < ROWS; row++) {
            for (int64_t at = 0; at < ROW; at += ROW_STEP) {
                uint8_t value;
                OK(collate_tensor_read(collate_batch_get(batch, "x"),
                                       time_major ? at * ROWS + row : row * ROW + at, 1, &value,
                                       &error));
                cr_assert_eq(value, row == 2 && at >= ROW / 4 * 3 ? 255 : mark_of(at));
            }
        }
        uint8_t last;
        OK(collate_tensor_read(collate_batch_get(batch, "x"), (int64_t)ROWS * ROW - 1, 1, &last,
                               &error));
        cr_assert_eq(last, 255);
        collate_batch_release(batch);
    }
}

Test(scale, a_batch_can_have_over_2_to_the_31_elements, .init = need_long_run) {
    check_huge_batch_on("cpu");
}

Test(scale, so_it_can_on_a_gpu, .init = need_long_run) {
#ifdef HAS_EMULATOR
    cr_skip_test("the emulator would take too long");
#endif
    need_cuda();
    check_huge_batch_on("cuda");
}

Test(scale, a_packed_batch_that_passes_int32_offsets_is_refused) {
    collate_batch *batch;
    FAILS(collate_huge("cpu", "packed", &batch), COLLATE_ERROR_ARGUMENT, "int32 offsets");
}
