/* Reading index.h5: its schema, and the arrays that every field has. */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/native/places.h"

typedef struct {
    native_source *dataset;
    directory arrays;
} index_reader;

/* Offsets start at 0 and grow by at least `least`. Gives the largest step. */
static collate_status check_offsets(const int64_t *at, int64_t count, int64_t least,
                                    int64_t *longest, collate_error *error) {
    int64_t largest = 0;
    if (at[0] != 0)
        return MALFORMED(error, "offsets do not start at 0");
    for (int64_t i = 0; i < count; i++) {
        if (at[i + 1] < at[i] || at[i + 1] - at[i] < least)
            return MALFORMED(error, "offsets are out of order");
        largest = size_max(largest, at[i + 1] - at[i]);
    }
    *longest = largest;
    return COLLATE_OK;
}

/* Version 2 states the longest length, and each step is checked against that as it is used. */
static collate_status read_lengths(index_reader *reader, const json_t *longest, collate_field *info,
                                   field_index *field, collate_error *error) {
    int64_t records = reader->dataset->head.summary.records, zero = info->dtype == COLLATE_TEXT;
    index_guard *guard = reader->arrays.guard;
    TRY(directory_find(&reader->arrays, "offsets", COLLATE_INT64, records + 1, &field->offsets,
                       error));
    const int64_t *end = field->offsets + records;
    if (!guard) {
        TRY(check_offsets(field->offsets, records, zero, &info->shape[0], error));
        info->shape[0] -= zero;
    } else {
        guard_admits(guard, end, sizeof *end);
        TRY(guard_check(guard, error));
        info->shape[0] = json_integer_value(longest);
        if (!json_is_integer(longest) || info->shape[0] < 0 || *end < zero * records ||
            info->shape[0] > *end - zero)
            return MALFORMED(error, "a field's longest length");
    }
    info->total_length = *end - zero * records;
    return COLLATE_OK;
}

static collate_status read_text(index_reader *reader, const json_t *longest, collate_field *info,
                                field_index *field, collate_error *error) {
    info->dtype = COLLATE_TEXT;
    TRY(read_lengths(reader, longest, info, field, error));
    int64_t bytes = field->offsets[reader->dataset->head.summary.records];
    TRY(directory_find(&reader->arrays, "values", COLLATE_TEXT, bytes, &field->values, error));
    if (!reader->arrays.guard && field->values[bytes - 1] != '\0')
        return MALFORMED(error, "text does not end");
    return COLLATE_OK;
}

static collate_status read_array(index_reader *reader, const json_t *entry, collate_field *info,
                                 field_index *field, bool in_index, collate_error *error) {
    TRY(read_lengths(reader, json_object_get(entry, "longest"), info, field, error));
    if (size_mul(size_mul(field_width(info), 8), size_max(info->total_length, 1)) == SIZE_HUGE)
        return MALFORMED(error, "a field is too large");
    if (in_index)
        return directory_find(&reader->arrays, "values", info->dtype,
                              info->total_length * field_width(info), &field->values, error);
    return places_read(reader->dataset, &reader->arrays,
                       (size_t)(info - reader->dataset->head.fields), entry, error);
}

static collate_status read_classes(const json_t *list, collate_field *info, collate_error *error) {
    size_t count = json_array_size(list);
    if (count == 0)
        return COLLATE_OK;
    const char **names = calloc(count, sizeof *names);
    if (!names)
        return FAIL_MEMORY(error);
    info->classes = names;
    info->class_count = count;
    for (size_t i = 0; i < count; i++) {
        names[i] = json_string_value(json_array_get(list, i));
        if (!names[i])
            return MALFORMED(error, "a class has no name");
    }
    return COLLATE_OK;
}

static collate_status read_field(index_reader *reader, json_t *entry, collate_field *info,
                                 field_index *field, collate_error *error) {
    const char *dtype;
    json_t *shape, *classes;
    int in_index, is_audio;
    if (json_unpack(entry, "{ss ss so sb sb si so}", "name", &info->name, "dtype", &dtype, "shape",
                    &shape, "in_index", &in_index, "audio", &is_audio, "sample_rate",
                    &info->sample_rate, "classes", &classes) != 0 ||
        json_array_size(shape) >= COLLATE_MAX_DIMS)
        return MALFORMED(error, "a field's description");
    TRY(read_classes(classes, info, error));
    reader->arrays.field = info->name;
    field->revision = json_integer_value(json_object_get(entry, "revision"));
    if (!dtype_parse(dtype, &info->dtype))
        return read_text(reader, json_object_get(entry, "longest"), info, field, error);
    info->is_audio = is_audio;
    info->ndim = (int)json_array_size(shape);
    for (int i = 1; i < info->ndim; i++)
        info->shape[i] = json_integer_value(json_array_get(shape, (size_t)i));
    if (info->ndim > 0)
        return read_array(reader, entry, info, field, in_index, error);
    info->shape[0] = 1;
    info->total_length = reader->dataset->head.summary.records;
    return directory_find(&reader->arrays, "values", info->dtype, info->total_length,
                          &field->values, error);
}

static collate_status read_description(index_reader *reader, json_t **fields,
                                       collate_error *error) {
    native_source *dataset = reader->dataset;
    const char *text;
    TRY(directory_read(&reader->arrays, "schema", COLLATE_UINT8, ANY_COUNT, &text, error));
    dataset->description = json_loadb(text, (size_t)reader->arrays.found_count, 0, NULL);
    json_int_t records, shards, bytes;
    if (!dataset->description ||
        json_unpack(dataset->description, "{sI sI sI so}", "records", &records, "shards", &shards,
                    "shard_bytes", &bytes, "fields", fields) != 0 ||
        records < 1 || records > INT32_MAX || shards < !reader->arrays.guard || shards > INT32_MAX)
        return MALFORMED(error, "the schema");
    dataset->head.summary.records = records;
    dataset->head.summary.shards = shards;
    dataset->head.summary.bytes = size_add(bytes, dataset->index.bytes);

    size_t count = json_array_size(*fields);
    dataset->head.fields = calloc(count + 1, sizeof *dataset->head.fields);
    dataset->head.field_indexes = calloc(count + 1, sizeof *dataset->head.field_indexes);
    dataset->shard_fields = calloc(count + 1, sizeof *dataset->shard_fields);
    if (!dataset->head.fields || !dataset->head.field_indexes || !dataset->shard_fields)
        return FAIL_MEMORY(error);
    dataset->head.field_count = count;
    return COLLATE_OK;
}

static collate_status read_rate(const json_t *entry, collate_field *info, collate_error *error) {
    const json_t *rate = json_object_get(entry, "rate");
    if (json_is_null(rate))
        return COLLATE_OK;
    info->has_rate = true;
    info->rate = json_number_value(rate);
    if (!json_is_number(rate) || info->rate < 0 || info->rate > INT32_MAX ||
        (info->rate > 0 && info->ndim == 0))
        return MALFORMED(error, "a field's rate");
    return COLLATE_OK;
}

static collate_status read_clock(native_source *dataset, const json_t *fields,
                                 collate_error *error) {
    source *head = &dataset->head;
    const json_t *audio = json_object_get(dataset->description, "audio_field");
    if ((audio != NULL) != (head->guard != NULL))
        return MALFORMED(error, "the schema is not of the header's format version");
    head->audio = fields_find_audio(head->fields, head->field_count, json_string_value(audio));
    if (!audio)
        return COLLATE_OK;
    if (json_is_string(audio) != (head->audio >= 0))
        return MALFORMED(error, "the main audio field");
    for (size_t i = 0; i < head->field_count; i++) {
        TRY(read_rate(json_array_get(fields, i), &head->fields[i], error));
        head->has_further_audio |= head->fields[i].is_audio && (int)i != head->audio;
    }
    head->summary.codec = json_string_value(json_object_get(dataset->description, "codec"));
    return head->summary.codec && format_codec_number(head->summary.codec) >= 0
               ? COLLATE_OK
               : MALFORMED(error, "the codec");
}

static void read_checksum(const json_t *description, const char *name, uint64_t *checksum) {
    const char *text = json_string_value(json_object_get(description, name));
    if (text)
        *checksum = strtoull(text, NULL, 16);
}

static collate_status read_files(index_reader *reader, collate_error *error) {
    native_source *dataset = reader->dataset;
    int64_t unused, shards = dataset->head.summary.shards;
    reader->arrays.group = "shards";
    TRY(directory_read(&reader->arrays, "checksums", COLLATE_UINT64, shards,
                       &dataset->shard_checksums, error));
    if (reader->arrays.guard) {
        reader->arrays.group = "links";
        return places_read_links(dataset, &reader->arrays, error);
    }
    TRY(directory_find(&reader->arrays, "offsets", COLLATE_INT64, shards + 1,
                       &dataset->shard_offsets, error));
    TRY(check_offsets(dataset->shard_offsets, shards, 1, &unused, error));
    if (dataset->shard_offsets[shards] != dataset->head.summary.records)
        return MALFORMED(error, "the shards do not add up");
    return COLLATE_OK;
}

static collate_status read_arrays(index_reader *reader, collate_error *error) {
    native_source *dataset = reader->dataset;
    json_t *fields;
    TRY(read_description(reader, &fields, error));
    read_checksum(dataset->description, "identity", &dataset->head.checksum);
    read_checksum(dataset->description, "origin", &dataset->head.origin);
    TRY(read_files(reader, error));
    reader->arrays.group = "keys";
    TRY(read_text(reader, json_object_get(dataset->description, "longest_key"),
                  &dataset->head.key_field, &dataset->head.keys, error));
    reader->arrays.group = "fields";
    for (size_t i = 0; i < dataset->head.field_count; i++)
        TRY(read_field(reader, json_array_get(fields, i), &dataset->head.fields[i],
                       &dataset->head.field_indexes[i], error));
    return read_clock(dataset, fields, error);
}

collate_status index_read_file(native_source *dataset, int fd, const char *path,
                               collate_error *error) {
    format_header header;
    TRY(format_read_header(fd, FORMAT_INDEX_MAGIC, &header, error));
    TRY(file_map_open(fd, &dataset->index, error));
    dataset->head.checksum = header.checksum;
    dataset->head.summary.format_version = (int)header.version;

    index_reader reader = {.dataset = dataset};
    collate_status status =
        directory_open(&reader.arrays, &dataset->index, &header, path, fd, &dataset->guard, error);
    dataset->head.guard = reader.arrays.guard;
    if (status == COLLATE_OK)
        status = read_arrays(&reader, error);
    directory_close(&reader.arrays);
    return status;
}

collate_status index_verify(const native_source *dataset, collate_error *error) {
    index_guard *guard = dataset->head.guard;
    if (guard)
        guard_admits(guard, guard->data + guard->start, guard->end - guard->start);
    return source_check(&dataset->head, error);
}

collate_status index_read(native_source *dataset, collate_error *error) {
    int fd = openat(dataset->folder_fd, FORMAT_INDEX_NAME, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                    "%s is not a dataset: it has no " FORMAT_INDEX_NAME
                    ". Make one with `collate-convert INPUT -o FOLDER`.",
                    dataset->head.path);
    if (fd < 0)
        return FAIL_ERRNO(error, "%s/" FORMAT_INDEX_NAME, dataset->head.path);
    char *path;
    collate_status status;
    if (asprintf(&path, "%s/" FORMAT_INDEX_NAME, dataset->head.path) < 0) {
        status = FAIL_MEMORY(error);
    } else {
        status = index_read_file(dataset, fd, path, error);
        if (status != COLLATE_OK)
            error_prefix(error, "%s", path);
        free(path);
    }
    close(fd);
    return status;
}

void index_close(native_source *dataset) {
    for (size_t i = 0; dataset->shard_fields && i < dataset->head.field_count; i++)
        free(dataset->shard_fields[i].forms);
    free(dataset->shard_fields);
    guard_free(&dataset->guard);
    json_decref(dataset->description);
    file_map_close(&dataset->index);
}
