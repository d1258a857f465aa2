#include <stdlib.h>

#include "harness/harness.h"

static const int32_t tokens[] = {1, 2, 3, 4, 5, 6};
static const collate_value values[3][2] = {
    {{"tokens", COLLATE_INT32, 1, {1}, tokens, 0}, {"text", COLLATE_TEXT, .data = "one"}},
    {{"text", COLLATE_TEXT, .data = ""}, {"tokens", COLLATE_FLOAT64, 1, {0}, NULL, 0}},
    {{"tokens", COLLATE_INT32, 1, {3}, tokens + 3, 0}, {"text", COLLATE_TEXT, .data = "três"}}};
static const collate_record records[] = {
    {"a", values[0], 2}, {NULL, values[1], 2}, {"c", values[2], 2}};

static collate_status collate(const char *options, size_t count, const collate_record *given,
                              collate_batch **batch) {
    collate_collator *collator;
    OK(collate_collator_open(options_from("%s", options), &collator, &error));
    collate_status status = collate_collator_run(collator, given, count, NULL, batch, &error);
    collate_collator_close(collator);
    return status;
}

#define ASSERT_TENSOR(batch, name, type, ...)                                                      \
    do {                                                                                           \
        const type wanted[] = {__VA_ARGS__};                                                       \
        const collate_tensor *tensor = collate_batch_get(batch, name);                             \
        int64_t count = tensor->shape[0] * (tensor->ndim > 1 ? tensor->shape[1] : 1);              \
        cr_assert_eq((size_t)count *collate_dtype_size(tensor->dtype), sizeof wanted);             \
        cr_assert(memcmp(tensor->host, wanted, sizeof wanted) == 0, "%s", name);                   \
    } while (0)

Test(collator, sorts_pads_and_masks) {
    collate_batch *batch;
    OK(collate("sort=descending pad_value=tokens:-1 pad_to_multiple=tokens:2 mask=tokens", 3,
               records, &batch));
    ASSERT_TENSOR(batch, "tokens", int32_t, 4, 5, 6, -1, 1, -1, -1, -1, -1, -1, -1, -1);
    ASSERT_TENSOR(batch, "tokens_mask", bool, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0);
    ASSERT_TENSOR(batch, "tokens_lengths", int64_t, 3, 1, 0);
    ASSERT_TENSOR(batch, "record_index", int64_t, 2, 0, 1);
    const char *const *text = collate_batch_get(batch, "text")->host;
    const char *const *keys = collate_batch_get(batch, "record_key")->host;
    cr_assert(strcmp(text[0], "três") == 0 && !*text[2] && strcmp(keys[2], "1") == 0);
    collate_batch_release(batch);
}

Test(collator, packs) {
    collate_batch *batch;
    OK(collate("layout=tokens:packed dtype=tokens:int16 fields=tokens", 3, records, &batch));
    ASSERT_TENSOR(batch, "tokens", int16_t, 1, 4, 5, 6);
    ASSERT_TENSOR(batch, "tokens_offsets", int32_t, 0, 1, 1, 4);
    cr_assert_null(collate_batch_get(batch, "text"));
    collate_batch_release(batch);
}

Test(collator, names_what_is_wrong) {
    collate_batch *batch;
    FAILS(collate("sort=none", 2, (collate_record[]){records[0], {NULL, values[0], 1}}, &batch),
          COLLATE_ERROR_RECORD, "record 1: field \"text\" is missing");
    FAILS(collate("sort=none", 0, records, &batch), COLLATE_ERROR_ARGUMENT, "from 1 to");
    FAILS(collate("pad_value=tokens:0.5", 3, records, &batch), COLLATE_ERROR_ARGUMENT,
          "int32, which cannot hold 0.5");
    FAILS(collate("mask=token", 3, records, &batch), COLLATE_ERROR_ARGUMENT, "mean \"tokens\"?");
    FAILS(collate("layout=text:packed", 3, records, &batch), COLLATE_ERROR_ARGUMENT,
          "not an array");
}

#ifdef HAS_EMULATOR
Test(collator, goes_on_after_a_batch_that_the_device_has_no_room_for) {
    setenv("COLLATE_EMULATOR_BYTES", "30000000", 1);
    need_cuda();
    static int16_t silence[1 << 25];
    collate_value audio = {"audio", COLLATE_INT16, 1, {1 << 25}, silence, 16000};
    const collate_record record = {NULL, &audio, 1};
    collate_collator *collator;
    collate_batch *batch;
    OK(collate_collator_open(options_from("device=cuda features=nemo"), &collator, &error));
    FAILS(collate_collator_run(collator, &record, 1, NULL, &batch, &error), COLLATE_ERROR_MEMORY,
          "prepare the features");
    audio.shape[0] = 800;
    OK(collate_collator_run(collator, &record, 1, NULL, &batch, &error));
    collate_batch_release(batch);
    collate_collator_close(collator);
}
#endif
