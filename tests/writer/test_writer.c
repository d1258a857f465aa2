#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/convert.h"
#include "harness/harness.h"

static collate_writer *writer;

static void start(const char *options) {
    OK(collate_writer_open(scratch("out"), options_from("%s", options), &writer, &error));
}

static collate_status add(const char *key, collate_value value) {
    return collate_writer_add(writer, &(collate_record){key, &value, 1}, &error);
}

static collate_dataset *finish(void) {
    collate_dataset *dataset;
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    OK(collate_dataset_open(scratch("out"), NULL, &dataset, &error));
    OK(collate_dataset_verify(dataset, NULL, NULL, &error));
    return dataset;
}

static void assert_value(collate_dataset *dataset, int64_t index, collate_dtype dtype,
                         const void *data, size_t bytes) {
    collate_record *record;
    OK(collate_dataset_read(dataset, index, &record, &error));
    cr_assert_eq(record->values[0].dtype, dtype);
    cr_assert(memcmp(record->values[0].data, data, bytes) == 0, "record %d", (int)index);
    collate_record_free(record);
}

Test(writer, every_type_comes_back_as_a_number_and_as_short_and_long_arrays) {
    static unsigned char bytes[8 * 3 * 30000];
    for (collate_dtype dtype = 0; dtype < NUMERIC_DTYPES; dtype++) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (unsigned char)(i * 7 / 3 % (dtype == COLLATE_BOOL ? 2 : 251));
        for (int64_t rows = 0; rows <= 30000; rows = rows ? rows * 10000 : 3) {
            start("overwrite=true shard_bytes=1");
            for (int i = 0; i < 3; i++)
                OK(add(NULL,
                       (collate_value){"x", dtype, rows ? 2 : 0, {rows - i, 3}, bytes + i, 0}));
            collate_dataset *dataset = finish();
            for (int i = 0; i < 3; i++)
                assert_value(dataset, i, dtype, bytes + i,
                             (size_t)(rows ? (rows - i) * 3 : 1) * collate_dtype_size(dtype));
            collate_dataset_close(dataset);
        }
    }
}

Test(writer, audio_is_int16_only_where_no_bit_is_lost) {
    const float clips[][2] = {{-1, 0.5f}, {1, 0}, {-0.0f, 0}, {0.1f, 0}, {NAN, 0}, {256, 0}};
    for (size_t i = 0; i < sizeof clips / sizeof *clips; i++) {
        start("overwrite=true");
        OK(add(NULL, (collate_value){"audio", COLLATE_FLOAT32, 1, {2}, clips[i], 0}));
        collate_dataset *dataset = finish();
        cr_assert_eq(collate_dataset_field(dataset, 0)->dtype, i ? COLLATE_FLOAT32 : COLLATE_INT16);
        assert_value(dataset, 0, COLLATE_FLOAT32, clips[i], sizeof *clips);
        collate_dataset_close(dataset);
    }
}

Test(writer, audio_keeps_its_scale_when_types_mix) {
    for (int apart = 0; apart < 2; apart++) {
        start(apart ? "overwrite=true shard_bytes=1" : "overwrite=true");
        OK(add(NULL, (collate_value){"audio", COLLATE_INT16, 1, {1}, (int16_t[]){16384}, 0}));
        OK(add(NULL, (collate_value){"audio", COLLATE_FLOAT64, 1, {1}, (double[]){0.1}, 0}));
        OK(add(NULL, (collate_value){"audio", COLLATE_INT16, 1, {1}, (int16_t[]){-8192}, 0}));
        collate_dataset *dataset = finish();
        for (int i = 0; i < 3; i++)
            assert_value(dataset, i, COLLATE_FLOAT32, (float[]){0.5f, 0.1f, -0.25f} + i, 4);
        collate_dataset_close(dataset);
    }
}

Test(writer, a_refused_record_leaves_no_trace) {
    const int16_t data[6] = {1, 2, 3, 4, 5, 6};
    start("overwrite=false");
    FAILS(add("a", (collate_value){"a/b", COLLATE_INT16, .data = data}), COLLATE_ERROR_RECORD,
          "name");
    OK(add("a", (collate_value){"audio", COLLATE_INT16, 2, {3, 2}, data, 8000}));
    FAILS(add("a", (collate_value){"audio", COLLATE_INT16, 2, {3, 2}, data, 8000}),
          COLLATE_ERROR_RECORD, "same key");
    FAILS(add("b", (collate_value){"audio", COLLATE_INT16, 2, {2, 3}, data, 8000}),
          COLLATE_ERROR_RECORD, "[T, 3] here, but [T, 2]");
    FAILS(add("b", (collate_value){"audio", COLLATE_INT16, 2, {3, 2}, data, 16000}),
          COLLATE_ERROR_RECORD, "16000 Hz, but that of record \"a\" is at 8000");
    FAILS(add("b", (collate_value){"audio", COLLATE_TEXT, .data = "x"}), COLLATE_ERROR_RECORD,
          "text here");
    FAILS(add("b", (collate_value){"audio", COLLATE_INT16, 2, {-1, 2}, data, 0}),
          COLLATE_ERROR_RECORD, "negative");
    FAILS(add("\xff", (collate_value){"audio", COLLATE_INT16, 2, {3, 2}, data, 0}),
          COLLATE_ERROR_RECORD, "UTF-8");
    OK(add("b", (collate_value){"audio", COLLATE_INT16, 2, {1, 2}, data, 0}));
    collate_dataset *dataset = finish();
    cr_assert_eq(collate_dataset_summary(dataset)->records, 2);
    cr_assert_eq(collate_dataset_field(dataset, 0)->total_length, 4);
    collate_dataset_close(dataset);
}

Test(writer, class_names_become_sorted_ids) {
    start("overwrite=false");
    for (int i = 0; i < 3; i++)
        OK(add(NULL, (collate_value){"label", COLLATE_TEXT, .data = i == 1 ? "cat" : "dog"}));
    FAILS(collate_writer_set_classes(writer, "label", (const char *[]){"dog"}, 1, &error),
          COLLATE_ERROR_RECORD, "\"cat\" is not among");
    OK(collate_writer_set_classes(writer, "label", NULL, 0, &error));
    collate_dataset *dataset = finish();
    cr_assert_str_eq(collate_dataset_field(dataset, 0)->classes[0], "cat");
    assert_value(dataset, 2, COLLATE_INT64, (int64_t[]){1}, 8);
    collate_dataset_close(dataset);
}

Test(writer, the_old_dataset_stays_until_the_new_one_is_finished) {
    cr_assert_eq(rename(sample_dataset(20), scratch("out")), 0);
    fclose(fopen(scratch("out/notes.txt"), "we"));
    FAILS(collate_writer_open(scratch("out"), NULL, &writer, &error), COLLATE_ERROR_EXISTS,
          "not empty");
    start("overwrite=true shard_bytes=1");
    collate_writer *second;
    FAILS(collate_writer_open(scratch("out"), options_from("overwrite=true"), &second, &error),
          COLLATE_ERROR_EXISTS, "another writer");
    for (int i = 0; i < 2; i++)
        OK(add(NULL, (collate_value){"x", COLLATE_INT8, 1, {1}, "a", 0}));
    collate_loader *loader = open_loader(scratch("out"), options_from("device=cpu batch_size=20"));
    collate_batch *batch = next_batch(loader, NULL);
    assert_sample_batch(batch);
    collate_batch_release(batch);
    collate_loader_close(loader);

    collate_dataset_close(finish());
    cr_assert_eq(access(scratch("out/notes.txt"), F_OK), 0);
    cr_assert_neq(access(scratch("out/.collate-partial"), F_OK), 0);
}

Test(writer, an_unfinished_or_empty_dataset_leaves_nothing) {
    start("shard_bytes=1");
    FAILS(collate_writer_finish(writer, &error), COLLATE_ERROR_DATA, "no records");
    for (int i = 0; i < 3; i++)
        OK(add(NULL, (collate_value){"x", COLLATE_INT8, 1, {1}, "a", 0}));
    collate_writer_close(writer);
    cr_assert_neq(access(scratch("out"), F_OK), 0);
}

Test(writer, closing_in_a_forked_child_leaves_the_parents_shards) {
    start("shard_bytes=1");
    for (int i = 0; i < 3; i++)
        OK(add(NULL, (collate_value){"x", COLLATE_INT8, 1, {1}, "a", 0}));
    pid_t child = fork();
    if (child == 0) {
        collate_writer_close(writer);
        _exit(0);
    }
    cr_assert_eq(waitpid(child, NULL, 0), child);
    collate_dataset_close(finish());
}

Test(writer, a_label_that_would_wrap_is_refused_at_open) {
    start("overwrite=false");
    OK(add("small", (collate_value){"label", COLLATE_INT64, .data = (int64_t[]){127}}));
    OK(add("large", (collate_value){"label", COLLATE_INT64, .data = (int64_t[]){128}}));
    collate_dataset *dataset = finish();
    collate_dataset_close(dataset);
    FAILS(collate_dataset_open(scratch("out"), options_from("dtype=label:int8"), &dataset, &error),
          COLLATE_ERROR_ARGUMENT, "record \"large\" does not fit into int8");
}

static collate_status add_pair(int noisy_rate, int clean_rate) {
    static const float samples[] = {0.5f, -0.25f};
    const collate_value values[] = {{"clean", COLLATE_FLOAT32, 1, {2}, samples, clean_rate},
                                    {"audio", COLLATE_FLOAT32, 1, {1}, samples + 1, noisy_rate}};
    return collate_writer_add(writer, &(collate_record){NULL, values, 2}, &error);
}

Test(writer, each_audio_field_has_one_rate_and_a_refused_record_sets_none) {
    start("audio_fields=clean");
    OK(add_pair(0, 48000));
    FAILS(add_pair(8000, 44100), COLLATE_ERROR_RECORD, "\"clean\": its audio is at 44100 Hz");
    FAILS(add_pair(8000, 0), COLLATE_ERROR_RECORD, "\"clean\": its audio is at 8000 Hz");
    OK(add_pair(16000, 48000));
    collate_dataset *dataset = finish();
    const collate_field *clean = collate_dataset_field(dataset, 0);
    cr_assert(clean->is_audio && clean->dtype == COLLATE_INT16 && !clean->has_rate);
    cr_assert_eq(clean->sample_rate, 48000);
    cr_assert_eq(collate_dataset_field(dataset, 1)->sample_rate, 16000);
    cr_assert_eq(strcmp(collate_dataset_summary(dataset)->audio_field, "audio"), 0);
    assert_value(dataset, 1, COLLATE_FLOAT32, (const float[]){0.5f, -0.25f}, 2 * sizeof(float));
    collate_dataset_close(dataset);
}
