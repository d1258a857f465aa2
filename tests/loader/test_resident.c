#include <stdio.h>
#include <unistd.h>

#include "harness/harness.h"

enum { RECORDS = 96, STEPS = 12 };

static void wait_until_filled(collate_loader *loader) {
    while (!collate_loader_stats(loader)->resident_done)
        usleep(1000);
}

static void check_epoch(collate_loader *loader) {
    for (int step = 0; step < STEPS; step++) {
        collate_batch *batch = next_batch(loader, NULL);
        assert_sample_batch(batch);
        collate_batch_release(batch);
    }
}

/* The first epoch runs while the records are being loaded. */
static void run_with_budgets(const char *device) {
    const char *path = sample_dataset(RECORDS);
    for (int half = 0; half < 2; half++) {
        collate_loader *loader =
            open_loader(path, options_from("device=%s batch_size=8 resident_bytes=%s", device,
                                           half ? "500K" : "all"));
        check_epoch(loader);
        wait_until_filled(loader);
        OK(collate_loader_seek(loader, 5, 0, &error));
        const collate_stats *after = collate_loader_stats(loader), before = *after;
        check_epoch(loader);
        int64_t hits = after->resident_hits - before.resident_hits;
        int64_t stored = after->stored_bytes - before.stored_bytes;
        int64_t kept = stored - (after->read_bytes - before.read_bytes);
        cr_assert(half ? hits > 8 && hits < RECORDS - 8 : hits == RECORDS && kept == stored);
        cr_assert(kept <= after->resident_bytes && after->resident_bytes <= kept + 16 * hits);
        cr_assert(!half || after->resident_bytes <= 500 << 10);
        collate_loader_close(loader);
    }
}

Test(resident, values_are_the_same_from_ram) {
    run_with_budgets("cpu");
}

Test(resident, values_are_the_same_from_the_device, .init = need_cuda) {
    run_with_budgets("cuda");
}

Test(resident, a_damaged_record_still_fails_by_name) {
    const char *path = sample_dataset(8);
    FILE *shard = fopen(scratch("sample/shard-00000.h5"), "r+b");
    cr_assert(shard && fseek(shard, 100000, SEEK_SET) == 0 && fputs("damage", shard) >= 0);
    cr_assert_eq(fclose(shard), 0);
    collate_loader *loader =
        open_loader(path, options_from("device=cpu shuffle=false resident_bytes=all"));
    wait_until_filled(loader);
    collate_batch *batch;
    OK(collate_loader_seek(loader, 1, 5, &error));
    FAILS(collate_loader_next(loader, NULL, &batch, &error), COLLATE_ERROR_DATA, "record \"5\"");
    OK(collate_loader_seek(loader, 1, 6, &error));
    batch = next_batch(loader, NULL);
    assert_sample_batch(batch);
    cr_assert_eq(collate_loader_stats(loader)->resident_hits, 1);
    collate_batch_release(batch);
    collate_loader_close(loader);
}
