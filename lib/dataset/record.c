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

static collate_status read_elements(reader *reader, const extent *extent, int64_t count, bool audio,
                                    collate_dtype to, char *into, collate_error *error) {
    int64_t size = dtype_size(extent->dtype), piece = READER_PIECE_BYTES / size;
    if (extent->dtype == to)
        return reader_copy(reader, extent, count * size, into, error);
    for (int64_t at = 0; at < count; at += piece) {
        const char *data;
        int64_t part = size_min(piece, count - at);
        TRY(reader_fetch(reader, extent, at * size, part * size, NULL, &data, error));
        convert_elements(into + at * dtype_size(to), to, data, extent->dtype, part, audio);
    }
    return COLLATE_OK;
}

static collate_status build_value(reader *reader, size_t field, int64_t index, arena *arena,
                                  collate_value *value, collate_error *error) {
    const collate_field *info = &reader->dataset->fields[field];
    extent extent = dataset_locate(reader->dataset, field, index);
    *value = (collate_value){.name = take_text(arena, info->name),
                             .dtype = reader->dataset->choices[field].dtype,
                             .ndim = info->ndim,
                             .sample_rate = info->sample_rate};
    if (info->dtype == COLLATE_TEXT) {
        value->data = take_text(arena, extent.memory);
        return COLLATE_OK;
    }
    for (int i = 0; i < info->ndim; i++)
        value->shape[i] = i ? info->shape[i] : extent.length;
    int64_t count = value_elements(value);
    char *data = take(arena, count * dtype_size(value->dtype));
    value->data = data;
    return data ? read_elements(reader, &extent, count, info->is_audio, value->dtype, data, error)
                : COLLATE_OK;
}

static collate_status build(reader *reader, int64_t index, arena *arena, collate_error *error) {
    const collate_dataset *dataset = reader->dataset;
    collate_record *record = take(arena, sizeof *record);
    collate_value *values = take(arena, (int64_t)(dataset->field_count * sizeof *values));
    const char *key = take_text(arena, dataset_key(dataset, index));
    size_t count = 0;
    for (size_t i = 0; i < dataset->field_count; i++) {
        collate_value unused;
        if (dataset->choices[i].wanted)
            TRY(build_value(reader, i, index, arena, values ? &values[count++] : &unused, error));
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
    reader_start(&reader, dataset);
    arena measured = {0};
    TRY(build(&reader, index, &measured, error));
    arena filled = {.base = aligned_alloc(64, (size_t)measured.used)};
    if (!filled.base)
        return FAIL_MEMORY(error);
    collate_status status = build(&reader, index, &filled, error);
    reader_stop(&reader);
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
