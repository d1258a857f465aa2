/* Opening and closing a dataset, or several as one. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/convert.h"
#include "dataset/foreign/foreign.h"
#include "dataset/join.h"
#include "dataset/path_list.h"

/* With the option, the field that was stored as the audio is marked too. */
static int find_audio(const collate_dataset *dataset, const char *audio_field) {
    int audio = -1;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const collate_field *field = &dataset->fields[i];
        if (field->is_audio && (!audio_field || strcmp(field->name, audio_field) == 0))
            audio = (int)i;
    }
    return audio;
}

static collate_status choose_audio(collate_dataset *dataset, const settings *settings,
                                   collate_error *error) {
    dataset->audio = find_audio(dataset, NULL);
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
    if (info->dtype == to || info->is_audio ||
        (!dataset->parts && !dataset->field_indexes[position].values))
        return COLLATE_OK;
    for (int64_t record = 0; record < dataset->summary.records; record++) {
        extent value = dataset_locate(dataset, position, record);
        if (value.memory &&
            convert_would_wrap(value.memory, value.dtype, to, value.length * field_width(info)))
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "option dtype: field \"%s\" of record \"%s\" does not fit into %s",
                        info->name, dataset_key(dataset, record), collate_dtype_name(to));
    }
    return COLLATE_OK;
}

static collate_status create(const char *path, const settings *settings, collate_dataset **out,
                             collate_error *error) {
    collate_dataset *dataset = *out = calloc(1, sizeof **out);
    if (!dataset)
        return FAIL_MEMORY(error);
    dataset->folder_fd = -1;
    dataset->verify = settings->verify;
    dataset->use_mmap = settings->io == IO_MMAP;
    dataset->path = strdup(path);
    return dataset->path ? COLLATE_OK : FAIL_MEMORY(error);
}

/* These three leave `*out` for the caller to close, even after a failure. */
static collate_status open_one(const char *path, const settings *settings, collate_dataset **out,
                               collate_error *error) {
    TRY(create(path, settings, out, error));
    collate_dataset *dataset = *out;
    dataset->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dataset->folder_fd < 0 && errno != ENOTDIR)
        return FAIL_ERRNO(error, "cannot open the dataset %s", path);
    dataset->real_path = realpath(path, NULL); /* without it, only reopening fails */
    if (dataset->folder_fd < 0) {
        TRY(foreign_open(dataset, settings, error));
    } else {
        TRY(index_read(dataset, error));
        TRY(shard_files_create(dataset, error));
    }
    return choose_audio(dataset, settings, error);
}

static collate_status open_several(const char *list, const buffer *paths, const settings *settings,
                                   collate_dataset **out, collate_error *error) {
    TRY(create(list, settings, out, error));
    collate_dataset *dataset = *out;
    int64_t count = BUFFER_COUNT(*paths, char *);
    dataset->parts = calloc((size_t)count, sizeof(collate_dataset *));
    if (!dataset->parts)
        return FAIL_MEMORY(error);
    dataset->part_count = count;
    for (int64_t i = 0; i < count; i++)
        TRY(open_one(BUFFER_ITEMS(*paths, char *)[i], settings, &dataset->parts[i], error));
    TRY(join_parts(dataset, settings, error));
    dataset->audio = find_audio(dataset, settings->audio_field);
    return COLLATE_OK;
}

static collate_status open_list(const char *list, const settings *settings, collate_dataset **out,
                                collate_error *error) {
    buffer paths = {0};
    collate_status status = path_list_expand(list, &paths, error);
    if (status == COLLATE_OK && BUFFER_COUNT(paths, char *) == 1)
        status = open_one(BUFFER_ITEMS(paths, char *)[0], settings, out, error);
    else if (status == COLLATE_OK)
        status = open_several(list, &paths, settings, out, error);
    path_list_free(&paths);
    return status;
}

static collate_status choose_fields(collate_dataset *dataset, const settings *settings,
                                    collate_error *error) {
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
    collate_dataset *dataset = NULL;
    collate_status status = open_list(path, settings_of(options), &dataset, error);
    if (status == COLLATE_OK)
        status = choose_fields(dataset, settings_of(options), error);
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

static void close_parts(collate_dataset *dataset) {
    for (int64_t i = 0; i < dataset->part_count; i++)
        collate_dataset_close(dataset->parts[i]);
    free(dataset->parts);
    free(dataset->part_offsets);
    free(dataset->part_fields);
    free(dataset->fields); /* whose names and classes are the parts' */
}

void collate_dataset_close(collate_dataset *dataset) {
    if (!dataset)
        return;
    shard_files_destroy(dataset);
    foreign_close(dataset);
    if (dataset->parts)
        close_parts(dataset);
    else
        index_close(dataset);
    if (dataset->folder_fd >= 0)
        close(dataset->folder_fd);
    free(dataset->choices);
    free(dataset->real_path);
    free(dataset->path);
    free(dataset);
}
