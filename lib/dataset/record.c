/* Random access: one record in one allocation. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "dataset/reader.h"

/* Hands out the parts of the allocation; with no base, it only measures. */
typedef struct {
    char *base;
    int64_t used;
} arena;

static void *take(arena *arena, int64_t bytes) {
    int64_t at = arena->used;
    arena->used = size_add(at, size_round_up(bytes, 64));
    return arena->base ? arena->base + at : NULL;
}

static const char *take_text(arena *arena, const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = take(arena, (int64_t)bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

static collate_status read_elements(reader *reader, const piece *whole, bool audio,
                                    collate_dtype to, char *into, collate_error *error) {
    collate_dtype from = whole->location.dtype;
    if (from == to)
        return reader_copy(reader, whole, into, error);
    for (int64_t at = 0, bytes, size = dtype_size(from); at < whole->bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(reader, whole, at, NULL, &data, &bytes, error));
        convert_elements(into + at / size * dtype_size(to), to, data, from, bytes / size, audio);
    }
    return COLLATE_OK;
}

static collate_status build_value(const collate_dataset *dataset, reader *reader, size_t field,
                                  int64_t index, arena *arena, collate_value *value,
                                  collate_error *error) {
    const collate_field *info = &dataset->fields[field];
    piece whole = dataset_piece(dataset, field, index);
    *value = (collate_value){.name = take_text(arena, info->name),
                             .dtype = dataset->choices[field].dtype,
                             .ndim = info->ndim,
                             .sample_rate = whole.location.sample_rate};
    if (info->dtype == COLLATE_TEXT) {
        value->data = take_text(arena, whole.location.memory);
        return COLLATE_OK;
    }
    for (int i = 0; i < info->ndim; i++)
        value->shape[i] = i ? info->shape[i] : whole.location.length;
    char *data = take(arena, value_elements(value) * dtype_size(value->dtype));
    value->data = data;
    return data ? read_elements(reader, &whole, info->is_audio, value->dtype, data, error)
                : COLLATE_OK;
}

static collate_status build(const collate_dataset *dataset, reader *reader, int64_t index,
                            arena *arena, collate_error *error) {
    collate_record *record = take(arena, sizeof *record);
    collate_value *values = take(arena, (int64_t)(dataset->field_count * sizeof *values));
    const char *key = take_text(arena, dataset_key(dataset, index));
    size_t count = 0;
    for (size_t i = 0; i < dataset->field_count; i++) {
        collate_value unused;
        if (dataset->choices[i].wanted)
            TRY(build_value(dataset, reader, i, index, arena, values ? &values[count++] : &unused,
                            error));
    }
    if (record)
        *record = (collate_record){key, values, count};
    return COLLATE_OK;
}

collate_status collate_dataset_read(collate_dataset *dataset, int64_t index,
                                    collate_record **record, collate_error *error) {
    REQUIRE(error, record);
    *record = NULL;
    REQUIRE(error, dataset);
    if (index < 0 || index >= dataset->summary.records)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "there is no record %" PRId64 ": %s has %" PRId64 " records", index,
                    dataset->path, dataset->summary.records);
    reader reader;
    reader_start(&reader, dataset, NULL);
    arena measured = {0};
    TRY(build(dataset, &reader, index, &measured, error));
    TRY(dataset_check(dataset, error));
    arena filled = {.base = aligned_alloc(64, (size_t)measured.used)};
    if (!filled.base)
        return FAIL_MEMORY(error);
    collate_status status = build(dataset, &reader, index, &filled, error);
    reader_stop(&reader);
    record_cache_report();
    if (status == COLLATE_OK) {
        *record = (void *)filled.base;
    } else {
        reader_advise(dataset, false, error);
        free(filled.base);
    }
    return status;
}

void collate_record_free(collate_record *record) {
    free(record);
}
