/* What the plug-in does to the device, as only the emulator can tell. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/pad_cases.h"
#include "emulator.h"
#include "harness/corpus.h"

static void use_emulator(void) {
    setenv("COLLATE_CUDA_PLUGIN", CUDA_PLUGIN, true);
}

TestSuite(conduct, .init = use_emulator);

Test(conduct, odd_lengths_get_wide_stores_and_coalesced_loads) {
    backend cuda;
    OK(backend_open("cuda", 0, 0, &cuda, &error));
    emulator_count_sectors(true);
    int64_t written = run_clip_case(&cuda);
    emulator_counts counts = emulator_count();
    backend_close(&cuda);
    cr_assert_eq(counts.stored_bytes, written, "every byte is written once, and is counted");
    cr_assert_geq(counts.stored_bytes_wide, written - 32);
    /* A warp that loads 256 bytes in a row touches at most 9 sectors. */
    cr_assert_geq(counts.loaded_bytes * 9, counts.loaded_sectors * 256);
}

Test(conduct, a_batch_is_one_copy_without_padding_and_no_allocation) {
    collate_loader *loader =
        open_loader(sample_dataset(64), options_from("device=cuda batch_size=16 prefetch=1"));
    OK(collate_loader_wait(loader, 60, &error));
    emulator_counts before = emulator_count();
    for (int i = 0; i < 4 * 5; i++)
        collate_batch_release(next_batch(loader, NULL));
    OK(collate_loader_seek(loader, 5, 0, &error));
    OK(collate_loader_wait(loader, 60, &error));
    emulator_counts after = emulator_count();
    const collate_stats *stats = collate_loader_stats(loader);

    cr_assert_eq(after.allocations, before.allocations);
    cr_assert_eq(after.uploads, 21);
    int64_t tables = 21 * 2048, first_of_next_epoch = after.uploaded_bytes / 5;
    cr_assert_leq(after.uploaded_bytes, stats->stored_bytes + first_of_next_epoch + tables);
    cr_assert_lt(after.uploaded_bytes, stats->output_bytes / 4);
    collate_loader_close(loader);
    cr_assert_eq(emulator_count().live_objects, 0);
}

/* As a trainer does it, on a thread that has the device. One slot makes the count exact. */
static int64_t calls_for_a_batch(const char *options) {
    enum { STEPS = 4 };
    cr_assert_eq(cudaSetDevice(0), cudaSuccess);
    collate_loader *loader = when_resident(open_loader(
        scratch("sample"), options_from("device=cuda batch_size=32 prefetch=1 %s", options)));
    int64_t before = 0;
    for (int step = -STEPS; step < STEPS; step++) {
        if (step == 0)
            before = emulator_count().all_calls;
        collate_batch_release(next_batch(loader, NULL));
        OK(collate_loader_wait(loader, 60, &error));
    }
    int64_t calls = emulator_count().all_calls - before;
    collate_loader_close(loader);
    return calls / STEPS;
}

Test(conduct, a_batch_takes_few_calls) {
    sample_dataset(32 * 9);
    int64_t streamed = calls_for_a_batch("resident_bytes=0");
    int64_t resident = calls_for_a_batch("resident_bytes=all");
    int64_t masked = calls_for_a_batch("resident_bytes=all mask=audio");
    cr_assert(streamed <= 30 && resident <= 27 && masked <= 36, "%d, %d and %d", (int)streamed,
              (int)resident, (int)masked);
}

Test(conduct, new_lengths_make_no_new_plan_and_take_no_more_memory) {
    collate_loader *loader = open_loader(
        sample_dataset(120), options_from("fft_mag=true features=nemo n_mels=4 batch_size=8"));
    int64_t at_open = emulator_count().allocations;
    for (int i = 0; i < 15; i++)
        collate_batch_release(next_batch(loader, NULL));
    cr_assert_eq(emulator_count().allocations, at_open);
    collate_loader_close(loader);
    cr_assert_eq(emulator_count().live_objects, 0);
}

static int64_t bytes_read_by_process(void) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/io", "r");
    if (!file)
        cr_skip_test("this kernel does not count a process's reads");
    cr_assert(fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtoll(text + strlen("rchar:"), NULL, 10);
}

Test(conduct, a_resident_epoch_reads_nothing_and_copies_only_recipes) {
    enum { STEPS = 8, RECIPE_BYTES = 1024, PREFETCH = 3 };
    const char *path = sample_dataset(4 * 4 * STEPS);
    for (int rank = 0; rank < 4; rank++) {
        collate_loader *loader = when_resident(open_loader(
            path, options_from("rank=%d world_size=4 batch_size=4 resident_bytes=all", rank)));
        int64_t read = bytes_read_by_process(), uploaded = emulator_count().uploaded_bytes;
        for (int step = 0; step < STEPS; step++) {
            collate_batch *batch = next_batch(loader, NULL);
            assert_sample_batch(batch);
            collate_batch_release(batch);
        }
        collate_stats stats = *collate_loader_stats(loader);
        collate_loader_close(loader);
        cr_assert_lt(bytes_read_by_process() - read, 256, "only that count itself is read");
        cr_assert_leq(emulator_count().uploaded_bytes - uploaded,
                      (STEPS + PREFETCH) * RECIPE_BYTES);
        cr_assert(stats.read_bytes == 0 && stats.resident_hit_rate == 1);
        cr_assert(stats.copied_bytes > 0 && stats.copied_bytes <= (int64_t)STEPS * RECIPE_BYTES);
    }
    cr_assert_eq(emulator_count().live_objects, 0);
}

Test(conduct, the_steady_state_of_a_list_allocates_nothing) {
    corpus_write("@mono" SPEAKER_LIST(1000));
    collate_loader *loader =
        open_loader("@mono", options_from(SPEAKER_LIST(1000) " batch_size=5 workers=1"));
    int64_t on_device = emulator_count().allocations;
    collate_batch_release(next_batch(loader, NULL));
    int64_t on_host = allocations_so_far();
    for (int i = 0; i < 15; i++)
        collate_batch_release(next_batch(loader, NULL));
    cr_assert_eq(emulator_count().allocations, on_device);
    cr_assert_eq(allocations_so_far(), on_host);
    collate_loader_close(loader);
    cr_assert_eq(emulator_count().live_objects, 0);
}

/* A row's clip and noise would each take 64 KB. */
Test(conduct, a_resident_speaker_batch_copies_only_its_tables) {
    enum { ROWS = 4, STEPS = 6, TABLE_BYTES = ROWS * 1200 };
    corpus_write("@mono" SPEAKER_LIST(32240));
    collate_loader *loader = when_resident(open_loader(
        "@mono",
        options_from(SPEAKER_LIST(32240) " batch_size=%d prefetch=1 resident_bytes=all", ROWS)));
    collate_batch_release(next_batch(loader, NULL));
    int64_t read = bytes_read_by_process(), uploaded = emulator_count().uploaded_bytes;
    int64_t of_first = collate_loader_stats(loader)->copied_bytes;
    for (int step = 1; step < STEPS; step++)
        collate_batch_release(next_batch(loader, NULL));
    collate_stats stats = *collate_loader_stats(loader);
    collate_loader_close(loader);
    cr_assert_lt(bytes_read_by_process() - read, 256, "only that count itself is read");
    cr_assert_leq(emulator_count().uploaded_bytes - uploaded, (STEPS + 1) * of_first);
    cr_assert(of_first > 0 && of_first <= TABLE_BYTES, "%d bytes", (int)of_first);
    cr_assert_eq(stats.copied_bytes, STEPS * of_first, "the same for any records");
    cr_assert_eq(stats.read_bytes, 0);
}

Test(conduct, records_that_do_not_fit_give_both_sizes) {
    setenv("COLLATE_EMULATOR_BYTES", "20000000", true);
    const char *path = sample_dataset(2000);
    collate_loader *loader;
    FAILS(collate_loader_open(path, options_from("resident_bytes=all"), &loader, &error),
          COLLATE_ERROR_MEMORY, "all records take 0.0");
    cr_assert(strstr(error.message, "but the GPU has 0.0"), "%s", error.message);
    collate_loader_close(when_resident(open_loader(path, options_from("resident_bytes=1M"))));
    cr_assert_eq(emulator_count().live_objects, 0);
}

Test(conduct, the_host_never_waits_for_the_stream_of_a_batch_in_use) {
    collate_loader *loader = open_loader(sample_dataset(40), options_from("device=cuda"));
    cudaStream_t stream;
    cr_assert_eq(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    collate_batch *held = next_batch(loader, stream);
    int64_t queued = emulator_pending(stream);
    cr_assert_gt(queued, 0);
    for (int i = 0; i < 20; i++)
        collate_batch_release(next_batch(loader, COLLATE_NO_STREAM));
    cr_assert_eq(emulator_pending(stream), queued);
    OK(collate_loader_wait(loader, 60, &error));
    collate_batch_release(held);
    collate_loader_close(loader);
}

Test(conduct, a_rank_touches_no_device_but_its_own) {
    collate_loader *loader =
        open_loader(sample_dataset(20), options_from("rank=6 world_size=8 local_rank=2"));
    collate_batch *batch = next_batch(loader, NULL);
    cr_assert_eq(collate_batch_get(batch, "audio")->device, 2);
    assert_sample_batch(batch);
    collate_loader_close(loader);
    collate_batch_release(batch);
    cr_assert_eq(emulator_count().devices_with_context, 1 << 2);
    cr_assert_eq(emulator_thread_device(), -1);
}

static void assert_device(int device, const char *options) {
    collate_loader *loader = open_loader(scratch("sample"), options_from("%s", options));
    cr_assert_eq(collate_loader_stats(loader)->device, device, "%s", options);
    collate_loader_close(loader);
}

Test(conduct, ranks_given_by_options_still_get_their_own_gpus) {
    sample_dataset(8);
    setenv("SLURM_PROCID", "0", true);
    setenv("SLURM_LOCALID", "0", true);
    setenv("SLURM_STEP_NUM_TASKS", "1", true);
    assert_device(3, "rank=3 world_size=4");
    setenv("SLURM_LOCALID", "2", true);
    setenv("SLURM_STEP_NUM_TASKS", "4", true);
    assert_device(2, "world_size=1");
    setenv("LOCAL_RANK", "1", true);
    assert_device(1, "world_size=1");
}

Test(conduct, a_stream_of_another_device_is_refused) {
    collate_loader *loader = open_loader(sample_dataset(8), options_from("device=cuda:1"));
    cudaStream_t stream;
    collate_batch *batch;
    cr_assert_eq(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    FAILS(collate_loader_next(loader, stream, &batch, &error), COLLATE_ERROR_DEVICE, "stream");
    collate_batch_release(next_batch(loader, NULL));
    collate_loader_close(loader);
}

Test(conduct, the_callers_device_is_restored) {
    cr_assert_eq(cudaSetDevice(3), cudaSuccess);
    collate_loader *loader = open_loader(sample_dataset(20), options_from("device=cuda:1"));
    collate_batch_release(next_batch(loader, NULL));
    collate_loader_close(loader);
    cr_assert_eq(emulator_thread_device(), 3);
}

Test(conduct, a_gpu_that_is_not_there_is_named) {
    const char *path = sample_dataset(3);
    collate_loader *loader;
    FAILS(collate_loader_open(path, options_from("device=cuda:4"), &loader, &error),
          COLLATE_ERROR_DEVICE, "cuda:4, but the number of visible GPUs is 4");
    FAILS(collate_loader_open(path, options_from("local_rank=5"), &loader, &error),
          COLLATE_ERROR_DEVICE, "local rank 5 has no GPU");
    setenv("COLLATE_EMULATOR_DEVICES", "1", true);
    loader = open_loader(path, options_from("local_rank=5"));
    cr_assert_eq(collate_loader_stats(loader)->device, 0);
    collate_loader_close(loader);
    setenv("COLLATE_EMULATOR_DEVICES", "0", true);
    FAILS(collate_loader_open(path, options_from("device=cuda"), &loader, &error),
          COLLATE_ERROR_DEVICE, "no GPU");
}

Test(conduct, batches_that_do_not_fit_name_the_longest_record) {
    collate_loader *loader;
    FAILS(collate_loader_open(sample_dataset(8),
                              options_from("batch_size=8 pad_to_multiple=audio:1000000000"),
                              &loader, &error),
          COLLATE_ERROR_MEMORY, "The longest record is \"5\"");
    cr_assert_eq(emulator_count().live_objects, 0);
}

Test(conduct, cuda_is_refused_in_a_forked_child) {
    const char *path = sample_dataset(3);
    collate_loader *loader = open_loader(path, NULL);
    collate_loader_close(loader);
    pid_t child = fork();
    if (child == 0)
        _exit(collate_loader_open(path, NULL, &loader, &error) != COLLATE_ERROR_STATE);
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
}

/* After a seek the loader must be whole again, whichever call failed. */
static int run_with_recovery(const char *path, const collate_options *options) {
    collate_loader *loader;
    if (collate_loader_open(path, options, &loader, &error) != COLLATE_OK)
        return 1;
    int failures = 0;
    for (int step = 0; step < 4;) {
        collate_batch *batch;
        float audio[2 * 3001];
        collate_status status = collate_loader_next(loader, NULL, &batch, &error);
        const collate_tensor *tensor = collate_batch_get(batch, "audio");
        if (status == COLLATE_OK)
            status = collate_tensor_read(tensor, 0, 2 * tensor->shape[1], audio, &error);
        if (status == COLLATE_OK)
            assert_sample_audio(audio, collate_batch_get(batch, "record_index")->host, 2,
                                tensor->shape[1]);
        collate_batch_release(batch);
        step += status == COLLATE_OK;
        if (status < 0) {
            bool is_ours = strstr(error.message, "told to make") || strstr(error.message, "cuFFT");
            cr_assert(is_ours && ++failures == 1, "%s", error.message);
            OK(collate_loader_seek(loader, 0, 0, &error));
        }
    }
    collate_loader_close(loader);
    return failures;
}

static void fail_each_call(const char *path, const char *more) {
    const collate_options *options = options_from("batch_size=2 prefetch=2 workers=2 %s", more);
    cr_assert_eq(run_with_recovery(path, options), 0);
    int64_t calls = emulator_count().calls, reported = 0;
    for (int64_t nth = 1; nth <= calls; nth++) {
        emulator_fail_call(nth);
        reported += run_with_recovery(path, options);
        cr_assert_eq(emulator_count().live_objects, 0, "after call %d failed", (int)nth);
    }
    cr_assert_gt(reported, calls / 3); /* the others hit the read-ahead, or the closing */
}

Test(conduct, any_failing_call_gives_an_error_or_right_values_and_no_leak) {
    fail_each_call(sample_dataset(4), "device=cuda");
}

Test(conduct, so_does_any_failing_call_for_features) {
    fail_each_call(sample_dataset(4),
                   "device=cuda features=nemo n_mels=2 hop_length=1000 fft_mag=true");
}

Test(conduct, so_does_any_failing_call_for_resident_records) {
    fail_each_call(sample_dataset(4), "device=cuda resident_bytes=all");
}

#ifdef CODECS_PLUGIN
Test(conduct, so_does_any_failing_call_for_decoding) {
    fail_each_call(sample_dataset_as(4, "flac"), "device=cuda gpu_decode=true");
}

Test(conduct, decoding_takes_two_more_calls_and_no_allocation) {
    sample_dataset_as(32 * 9, "flac");
    int64_t calls = calls_for_a_batch("resident_bytes=all gpu_decode=true");
    cr_assert_leq(calls, 32);
    collate_loader *loader =
        open_loader("@sample", options_from("gpu_decode=true batch_size=96 workers=1"));
    int64_t on_device = 0, on_host = 0;
    for (int step = -3; step < 3; step++) {
        if (step == 0) {
            on_device = emulator_count().allocations;
            on_host = allocations_so_far();
        }
        collate_batch_release(next_batch(loader, NULL));
    }
    cr_assert(emulator_count().allocations == on_device && allocations_so_far() == on_host);
    collate_loader_close(loader);
    cr_assert_eq(emulator_count().live_objects, 0);
}
#endif
