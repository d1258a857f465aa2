/* Fails the Nth allocation, file call or CUDA call of a small run, for every N. The run must give
 * an error or else the right values, and leave no descriptor open. ASan finds the other leaks. */
#include <hdf5.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "faults/faults.h"
#include "harness/corpus.h"
#ifdef HAS_EMULATOR
#include "emulator/emulator.h"
#endif

enum { RECORDS = 9 };

typedef struct {
    const char *name;
    int64_t (*so_far)(void);
    void (*arm)(int64_t nth);
    bool is_memory;
} fault_kind;

typedef collate_status (*scenario)(uint64_t *digest);

static const char *path;
static const collate_options *options, *plain, *appending;

static void fail_file_call(int64_t nth) {
    spoil_file_call(nth, CALL_FAILS);
}

static void fail_disk(int64_t nth) {
    spoil_file_call(nth, CALLS_FAIL);
}

static const fault_kind allocation = {"allocation", allocations_so_far, fail_allocation, true};
static const fault_kind file_call = {"file call", file_calls_so_far, fail_file_call, false};
static const fault_kind disk = {"disk from call", file_calls_so_far, fail_disk, false};

static void sweep_by(int stride, const fault_kind *kind, scenario run) {
    H5set_free_list_limits(0, 0, 0, 0, 0,
                           0); /* so that a leak is put down to the call that made it */
    uint64_t wanted = 0;
    OK(run(&wanted));
    int descriptors = open_descriptors(), nth = 0, reported = 0;
    for (bool reached = true; reached;) {
        uint64_t digest = 0;
        int64_t before = kind->so_far();
        error = (collate_error){0};
        kind->arm(nth += stride);
        collate_status status = run(&digest);
        kind->arm(0);
        reached = kind->so_far() - before >= nth;
        bool is_named = reached && status == error.status && *error.message &&
                        (status == COLLATE_ERROR_MEMORY || !kind->is_memory);
        cr_assert(status == COLLATE_OK ? digest == wanted : is_named, "%s %d: status %d: %s",
                  kind->name, nth, status, error.message);
        cr_assert_eq(open_descriptors(), descriptors, "after %s %d", kind->name, nth);
        reported += status != COLLATE_OK;
    }
    /* The others hit the read-ahead, the clean-up, or a call that has a fallback. */
    cr_assert_gt(reported, nth / stride / 3, "%s: %d of %d", kind->name, reported, nth);
    if (quick_or_long(false, true))
        fprintf(stderr, "%s: %d runs, %d errors\n", kind->name, nth, reported);
}

static void sweep(const fault_kind *kind, scenario run) {
    sweep_by(1, kind, run);
}

static collate_status run_epoch(uint64_t *digest) {
    return digest_epoch(path, options, digest);
}

static collate_status save_and_restore(collate_loader *loader, uint64_t *digest) {
    char *state;
    TRY(digest_steps(loader, 1, digest));
    TRY(collate_loader_state(loader, &state, &error));
    collate_status status = digest_steps(loader, 1, digest);
    if (status == COLLATE_OK)
        status = collate_loader_restore(loader, state, &error);
    free(state);
    TRY(status);
    TRY(digest_steps(loader, 2, digest));
    TRY(collate_loader_seek(loader, 3, 1, &error));
    return digest_steps(loader, 1, digest);
}

static collate_status run_resume(uint64_t *digest) {
    collate_loader *loader;
    TRY(collate_loader_open(path, options, &loader, &error));
    collate_status status = save_and_restore(loader, digest);
    collate_loader_close(loader);
    return status;
}

/* The second call needs more room than the first has made. */
static collate_status run_own_batches(uint64_t *digest) {
    static const int64_t records[] = {3, 1, 3, 8, 0, 2, 5}, sizes[] = {1, 2, 5};
    collate_loader *loader;
    TRY(collate_loader_open(path, options, &loader, &error));
    collate_status status = COLLATE_OK;
    for (int epoch = 0; epoch < 2 && status == COLLATE_OK; epoch++) {
        status = collate_loader_set_batches(loader, epoch, records, sizes + epoch, 2, &error);
        if (status == COLLATE_OK)
            status = digest_steps(loader, 2, digest);
    }
    collate_loader_close(loader);
    return status;
}

static collate_status run_description(uint64_t *digest) {
    char *text;
    TRY(collate_plan_describe(path, options, &text, &error));
    *digest = strlen(text);
    free(text);
    return COLLATE_OK;
}

static collate_status run_random_access(uint64_t *digest) {
    collate_dataset *dataset;
    TRY(collate_dataset_open(path, options, &dataset, &error));
    collate_status status = COLLATE_OK;
    for (int i = 0; i < RECORDS && status == COLLATE_OK; i++) {
        collate_record *record;
        status = collate_dataset_read(dataset, i, &record, &error);
        *digest += record ? ((const uint32_t *)record->values[0].data)[200] : 0;
        collate_record_free(record);
    }
    if (status == COLLATE_OK)
        status = collate_dataset_verify(dataset, NULL, NULL, &error);
    collate_dataset_close(dataset);
    return status;
}

/* The second batch is larger, so that the collator has to grow. */
static collate_status run_collator(uint64_t *digest) {
    static small_record made[RECORDS];
    collate_record records[RECORDS];
    for (int i = 0; i < RECORDS; i++)
        records[i] = *small_record_make(&made[i], i, 0);
    collate_collator *collator;
    TRY(collate_collator_open(options, &collator, &error));
    collate_status status = COLLATE_OK;
    for (size_t count = 1; count <= 4 && status == COLLATE_OK; count += 3) {
        collate_batch *batch;
        status = collate_collator_run(collator, records, count, NULL, &batch, &error);
        if (status == COLLATE_OK)
            status = digest_batch(batch, digest);
        collate_batch_release(batch);
    }
    collate_collator_close(collator);
    return status;
}

static collate_status run_writer(uint64_t *digest) {
    TRY(write_small(path, options, 5, 0));
    return digest_epoch(path, plain, digest);
}

static void choose(const char *given) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* or HDF5 complains of what its failed opens leaked */
    path = path ? path : small_dataset("data", RECORDS);
    plain = options_from("device=cpu workers=1 prefetch=1 batch_size=9");
    options = options_from("device=cpu workers=1 prefetch=1 %s", given);
}

#define AUGMENTED                                                                                  \
    "batch_size=3 speed=0.9,1.0 crop_seconds=0.1 features=nemo n_mels=4 time_masks=1 "             \
    "resident_bytes=5K"
#define BUCKETED "batch_seconds=0.3 buckets=3 speed=0.9,1.1 global_counts=true"
#define COLLATED "sort=descending mask=tokens features=mel n_mels=4 fft_mag=true"

/* The noise is at another rate, and is named twice. */
static void choose_list(const char *more) {
    static const char *const list =
        "transforms=[{'type':'speed','factors':[0.9,1.1]},"
        "{'type':'crop','length':500,'short':'repeat','name':'crop'},"
        "{'type':'one_of','choices':[{'type':'reverb','dataset':'@room'},"
        "{'type':'mix','dataset':'@noise','snr':[0,15],'name':'noise'}]},"
        "{'type':'mix','dataset':'@noise','snr':20,'p':0.3},"
        "{'type':'features','kind':'kaldi_fbank','n_mels':4,'dither':1},"
        "{'type':'normalize','by':'mean'}]";
    if (!path) {
        path = small_dataset("data", 4);
        small_dataset("room", 1);
        corpus_write("@noise");
    }
    char given[1024];
    snprintf(given, sizeof given, "%s fields=feats,word %s", list, more);
    choose(given);
}

Test(nth, a_loader_survives_any_failure) {
    static const char *const cases[] = {"batch_size=4", "batch_size=4 io=mmap workers=3",
                                        AUGMENTED};
    for (int i = 0; i < 3; i++) {
        choose(cases[i]);
        sweep(&allocation, run_epoch);
        sweep(&file_call, run_epoch);
    }
}

Test(nth, planning_and_resuming_survive_any_failure) {
    char both[256];
    snprintf(both, sizeof both, "%s,%s", small_dataset("a", 5), small_dataset("b", 7));
    path = both;
    choose(BUCKETED " weights=2,1 min_length=310");
    sweep(&allocation, run_resume);
    sweep(&file_call, run_resume);
    sweep(&allocation, run_description);
    path = NULL;
}

Test(nth, choosing_packing_and_own_batches_survive_any_failure) {
    FILE *keys = fopen(scratch("keys"), "w");
    cr_assert(keys && fputs("clip-0\nclip-1\nclip-2\nclip-3\nclip-5\nclip-8\n", keys) >= 0 &&
              fclose(keys) == 0);
    char given[512];
    snprintf(given, sizeof given,
             "subset=%s split=0,1 balance=tokens batch_seconds=0.3 budget=total label_buckets=2 "
             "label_field=tokens layout=tokens:packed positions=tokens rename=tokens:ids",
             scratch("keys"));
    choose(given);
    sweep(&allocation, run_resume);
    sweep(&allocation, run_own_batches);
}

/* Jansson's own allocations then go through the harness. It reports some of them as bad JSON. */
Test(nth, states_and_schemas_survive_any_failure_in_jansson) {
    json_set_alloc_funcs(malloc, free);
    choose(BUCKETED);
    fault_kind any_status = allocation;
    any_status.is_memory = false;
    sweep(&any_status, run_resume);
    sweep(&any_status, run_description);
    choose("overwrite=true");
    sweep(&any_status, run_writer);
}

Test(nth, random_access_survives_any_failure) {
    choose("fields=audio");
    fault_kind any_status = allocation; /* verify counts whatever stops it as damage */
    any_status.is_memory = false;
    sweep(&any_status, run_random_access);
    sweep(&file_call, run_random_access);
}

Test(nth, a_collator_survives_any_failure) {
    choose(COLLATED);
    sweep(&allocation, run_collator);
}

/* Not in Jansson, whose parser writes out of bounds if it cannot get room for a long string. */
Test(nth, a_list_of_transforms_survives_any_failure) {
    choose_list("batch_size=2 resident_bytes=5K");
    sweep(&allocation, run_resume);
    sweep(&file_call, run_epoch);
    choose_list("sort=descending");
    sweep(&allocation, run_collator);
    sweep(&file_call, run_collator);
}

Test(nth, a_writer_survives_any_failure) {
    start_hdf5_unwatched();
    choose("overwrite=true shard_bytes=4K features=mel n_mels=4");
    sweep(&allocation, run_writer);
    choose("overwrite=true shard_bytes=4K");
    sweep(&file_call, run_writer);
    sweep(&disk, run_writer);
    /* A file that HDF5 has failed to close stays on its list, and crashes it at exit. */
    cr_assert_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 0);
    cr_assert_eq(H5close(), 0);
}

static collate_status run_append(uint64_t *digest) {
    TRY(write_small(path, options, 2, 0));
    TRY(write_small_from(path, appending, 2, 2, 0));
    return digest_epoch(path, plain, digest);
}

Test(nth, compressing_and_appending_survive_any_failure) {
    start_hdf5_unwatched();
    choose("overwrite=true codec=flac");
    appending = options_from("append=true");
    sweep(&allocation, run_append);
    sweep(&file_call, run_append);
}

Test(nth, foreign_files_survive_any_failure) {
    path = TEST_SOURCES "/faults/foreign.h5";
    static const char *const groups[] = {"hdf5_group=columns", "hdf5_group=records"};
    for (int i = 0; i < 2; i++) {
        choose(groups[i]);
        sweep(&allocation, run_epoch);
        sweep(&file_call, run_epoch);
    }
}

Test(nth, interrupted_and_short_reads_and_writes_are_retried) {
    choose("overwrite=true shard_bytes=4K");
    uint64_t wanted, digest;
    OK(run_writer(&wanted));
    int64_t before = file_calls_so_far();
    OK(run_writer(&digest));
    int64_t calls = file_calls_so_far() - before;
    spoil_file_call(1, CALLS_ARE_STINTED);
    OK(run_writer(&digest));
    spoil_file_call(0, CALL_FAILS);
    cr_assert_eq(digest, wanted);
    cr_assert_gt(file_calls_so_far() - before, 5 * calls);
}

#ifdef HAS_EMULATOR
static int64_t cuda_calls_so_far(void) {
    return emulator_count().calls;
}

static void fail_cuda_call(int64_t nth) {
    cr_assert_eq(emulator_count().live_objects, 0);
    emulator_fail_call(nth);
}

static const fault_kind cuda_call = {"CUDA call", cuda_calls_so_far, fail_cuda_call, false};

Test(nth, speed_and_resuming_survive_any_failing_cuda_call, .init = need_cuda) {
    choose(BUCKETED " device=cuda fields=audio resident_bytes=5K");
    sweep(&cuda_call, run_resume);
    sweep(&allocation, run_resume);
}

Test(nth, own_batches_survive_any_failing_cuda_call, .init = need_cuda) {
    choose("device=cuda fields=audio");
    sweep(&cuda_call, run_own_batches);
}

Test(nth, a_collator_survives_any_failing_cuda_call, .init = need_cuda) {
    choose("device=cuda fields=audio,tokens,feats features=mel n_mels=2 hop_length=1000");
    sweep(&cuda_call, run_collator);
}

Test(nth, a_list_in_a_loader_survives_any_failing_cuda_call, .init = need_cuda) {
    choose_list("device=cuda batch_size=4");
    sweep_by((int)quick_or_long(3, 1), &cuda_call, run_epoch);
}

Test(nth, a_list_in_a_collator_survives_any_failing_cuda_call, .init = need_cuda) {
    choose_list("device=cuda");
    sweep_by((int)quick_or_long(5, 1), &cuda_call, run_collator);
}
#endif
