#include "faults/faults.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/error.h"
#include "base/size.h"

int64_t quick_or_long(int64_t quick, int64_t full) {
    const char *mode = getenv("COLLATE_LONG");
    return mode && strcmp(mode, "1") == 0 ? full : quick;
}

int64_t draw_below(int64_t end) {
    static _Thread_local unsigned short state[3] = {1, 2, 3};
    return nrand48(state) % end;
}

int open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    cr_assert(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

const collate_record *small_record_make(small_record *into, int64_t number, int edition) {
    int64_t samples = 300 + number * 397 % 900, tokens = number % 8;
    for (int64_t at = 0; at < samples; at++)
        into->audio[at] = sample_value(number + edition, at);
    for (int64_t at = 0; at < tokens; at++)
        into->tokens[at] = (int32_t)(number + at);
    snprintf(into->key, sizeof into->key, "clip-%d", (int)number);
    snprintf(into->text, sizeof into->text, "text %d", (int)(number * number % 1009));
    into->values[0] = (collate_value){"audio", COLLATE_INT16, 1, {samples}, into->audio, 8000};
    into->values[1] = (collate_value){"tokens", COLLATE_INT32, 1, {tokens}, into->tokens, 0};
    into->values[2] = (collate_value){"text", COLLATE_TEXT, .data = into->text};
    into->values[3] = (collate_value){"word", COLLATE_TEXT, .data = number % 3 ? "yes" : "no"};
    into->record = (collate_record){into->key, into->values, COUNT_OF(into->values)};
    return &into->record;
}

static collate_status add_and_finish(collate_writer *writer, int64_t first, int64_t records,
                                     int edition) {
    small_record each;
    for (int64_t i = first; i < first + records; i++)
        TRY(collate_writer_add(writer, small_record_make(&each, i, edition), &error));
    TRY(collate_writer_set_classes(writer, "word", NULL, 0, &error));
    return collate_writer_finish(writer, &error);
}

collate_status write_small_from(const char *folder, const collate_options *options, int64_t first,
                                int64_t records, int edition) {
    collate_writer *writer;
    TRY(collate_writer_open(folder, options, &writer, &error));
    collate_status status = add_and_finish(writer, first, records, edition);
    collate_writer_close(writer);
    return status;
}

collate_status write_small(const char *folder, const collate_options *options, int64_t records,
                           int edition) {
    return write_small_from(folder, options, 0, records, edition);
}

const char *small_dataset(const char *name, int64_t records) {
    const char *folder = scratch(name);
    OK(write_small(folder, options_from("shard_bytes=4K"), records, 0));
    return folder;
}

static void fold(uint64_t *digest, const void *data, size_t bytes) {
    *digest = *digest * 1000003 + checksum(data, bytes);
}

/* It allocates nothing, so that a failing allocation is always the library's. */
static collate_status digest_tensor(const collate_tensor *tensor, uint64_t *digest) {
    enum { PART = 1024 };
    int64_t count = size_product(tensor->shape, tensor->ndim);
    fold(digest, tensor->name, strlen(tensor->name));
    fold(digest, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
    for (int64_t i = 0; tensor->dtype == COLLATE_TEXT && i < count; i++) {
        const char *text = ((const char *const *)tensor->host)[i];
        fold(digest, text, strlen(text));
    }
    for (int64_t at = 0; tensor->dtype != COLLATE_TEXT && at < count; at += PART) {
        uint64_t values[PART];
        int64_t part = size_min(PART, count - at);
        TRY(collate_tensor_read(tensor, at, part, values, &error));
        fold(digest, values, (size_t)part * collate_dtype_size(tensor->dtype));
    }
    return COLLATE_OK;
}

collate_status digest_batch(const collate_batch *batch, uint64_t *digest) {
    const collate_tensor *tensor;
    for (size_t i = 0; (tensor = collate_batch_at(batch, i)); i++)
        TRY(digest_tensor(tensor, digest));
    return COLLATE_OK;
}

collate_status digest_steps(collate_loader *loader, int64_t most_steps, uint64_t *digest) {
    collate_status status = COLLATE_OK;
    for (int64_t step = 0; step < most_steps && status == COLLATE_OK; step++) {
        collate_batch *batch;
        status = collate_loader_next(loader, NULL, &batch, &error);
        if (status == COLLATE_OK)
            status = digest_batch(batch, digest);
        collate_batch_release(batch);
    }
    return status == COLLATE_END ? COLLATE_OK : status;
}

collate_status digest_epoch(const char *path, const collate_options *options, uint64_t *digest) {
    collate_loader *loader;
    *digest = 0;
    TRY(collate_loader_open(path, options, &loader, &error));
    collate_status status = digest_steps(loader, INT64_MAX, digest);
    collate_loader_close(loader);
    return status;
}
