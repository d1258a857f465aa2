#include "dataset/dataset.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/convert.h"
#include "dataset/foreign/foreign.h"

const char *dataset_key(const collate_dataset *dataset, int64_t record) {
    return dataset->keys.values + dataset->keys.offsets[record];
}

static int64_t shard_of(const collate_dataset *dataset, int64_t record) {
    int64_t low = 0, high = dataset->summary.shards;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(dataset->shard_offsets[middle] <= record ? &low : &high) = middle;
    }
    return low;
}

extent dataset_locate(const collate_dataset *dataset, size_t position, int64_t record) {
    const collate_field *info = &dataset->fields[position];
    const field_index *field = &dataset->field_indexes[position];
    extent found = {.length = 1, .dtype = info->dtype, .record = record, .field = position};
    if (!field->offsets) { /* a number */
        found.memory = field->values + record * dtype_size(info->dtype);
        return found;
    }
    int64_t first = field->offsets[record];
    found.length = field->offsets[record + 1] - first - (info->dtype == COLLATE_TEXT);
    if (field->values) {
        found.memory = field->values + first * field_width(info) * dtype_size(info->dtype);
        return found;
    }
    if (dataset->foreign)
        return foreign_locate(dataset, position, record, found.length);
    found.shard = shard_of(dataset, record);
    found.dtype = field->shard_dtypes[found.shard];
    int64_t rows_before = first - field->offsets[dataset->shard_offsets[found.shard]];
    found.position = field->shard_positions[found.shard] +
                     rows_before * field_width(info) * dtype_size(found.dtype);
    found.checksums = field->checksums + field->checksum_offsets[record];
    return found;
}

void dataset_prefetch(const collate_dataset *dataset, int64_t record) {
    __builtin_prefetch(dataset->keys.offsets + record);
    for (size_t i = 0; i < dataset->field_count; i++) {
        const field_index *field = &dataset->field_indexes[i];
        if (!dataset->choices[i].wanted)
            continue;
        if (field->offsets)
            __builtin_prefetch(field->offsets + record);
        else if (field->values)
            __builtin_prefetch(field->values + record * dtype_size(dataset->fields[i].dtype));
        if (field->checksum_offsets)
            __builtin_prefetch(field->checksum_offsets + record);
    }
}

int64_t dataset_longest(const collate_dataset *dataset, size_t field) {
    int64_t record = 0;
    while (dataset_locate(dataset, field, record).length < dataset->fields[field].shape[0])
        record++;
    return record;
}

static collate_status choose_audio(collate_dataset *dataset, const settings *settings,
                                   collate_error *error) {
    dataset->audio = -1;
    for (size_t i = 0; i < dataset->field_count; i++)
        if (dataset->fields[i].is_audio)
            dataset->audio = (int)i;
    if (settings->audio_field)
        TRY(fields_mark_audio(dataset->fields, dataset->field_count, settings->audio_field,
                              &dataset->audio, error));
    if (dataset->audio < 0 || settings->sample_rate == UNSET)
        return COLLATE_OK;
    int *rate = &dataset->fields[dataset->audio].sample_rate;
    if (*rate && *rate != settings->sample_rate)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option sample_rate is %" PRId64 ", but the audio of %s is at %d Hz. Resample "
                    "it with `collate-convert --sample-rate`.",
                    settings->sample_rate, dataset->path, *rate);
    *rate = (int)settings->sample_rate;
    return COLLATE_OK;
}

/* A label that wraps would train silently wrong, and the index has every label at hand. */
static collate_status check_range(const collate_dataset *dataset, size_t position,
                                  collate_error *error) {
    const collate_field *info = &dataset->fields[position];
    collate_dtype to = dataset->choices[position].dtype;
    if (!dataset->field_indexes[position].values || info->dtype == to)
        return COLLATE_OK;
    for (int64_t record = 0; record < dataset->summary.records; record++) {
        extent value = dataset_locate(dataset, position, record);
        if (convert_would_wrap(value.memory, value.dtype, to, value.length * field_width(info)))
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "option dtype: field \"%s\" of record \"%s\" does not fit into %s",
                        info->name, dataset_key(dataset, record), collate_dtype_name(to));
    }
    return COLLATE_OK;
}

static collate_status open_dataset(collate_dataset *dataset, const char *path,
                                   const settings *settings, collate_error *error) {
    dataset->verify = settings->verify;
    dataset->use_mmap = settings->io == IO_MMAP;
    dataset->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dataset->folder_fd < 0 && errno != ENOTDIR)
        return FAIL_ERRNO(error, "cannot open the dataset %s", path);
    dataset->path = strdup(path);
    if (!dataset->path)
        return FAIL_MEMORY(error);
    if (dataset->folder_fd < 0) {
        TRY(foreign_open(dataset, settings, error));
    } else {
        TRY(index_read(dataset, error));
        TRY(shard_files_create(dataset, error));
    }

    TRY(choose_audio(dataset, settings, error));
    dataset->choices = calloc(dataset->field_count + 1, sizeof *dataset->choices);
    if (!dataset->choices)
        return FAIL_MEMORY(error);
    TRY(selection_make(dataset->fields, dataset->field_count, settings, dataset->choices, error));
    for (size_t i = 0; i < dataset->field_count; i++)
        TRY(check_range(dataset, i, error));
    return COLLATE_OK;
}

collate_status collate_dataset_open(const char *path, const collate_options *options,
                                    collate_dataset **out, collate_error *error) {
    REQUIRE(error, out);
    *out = NULL;
    REQUIRE(error, path);
    collate_dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset)
        return FAIL_MEMORY(error);
    collate_status status = open_dataset(dataset, path, settings_of(options), error);
    if (status == COLLATE_OK)
        *out = dataset;
    else
        collate_dataset_close(dataset);
    return status;
}

const collate_summary *collate_dataset_summary(const collate_dataset *dataset) {
    return &dataset->summary;
}

const collate_field *collate_dataset_field(const collate_dataset *dataset, size_t position) {
    return position < dataset->field_count ? &dataset->fields[position] : NULL;
}

void collate_dataset_close(collate_dataset *dataset) {
    if (!dataset)
        return;
    shard_files_destroy(dataset);
    foreign_close(dataset);
    index_close(dataset);
    if (dataset->folder_fd >= 0)
        close(dataset->folder_fd);
    free(dataset->choices);
    free(dataset->path);
    free(dataset);
}
