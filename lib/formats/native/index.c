/* Reading index.h5. Its checksum is checked before HDF5 sees it, and HDF5 only says where each
 * array lies; the arrays are then used in place, so that the ranks of a node share them. */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "formats/hdf5_access.h"
#include "formats/native/native.h"

#define MALFORMED(error, what) FAIL(error, COLLATE_ERROR_DATA, "malformed index: %s", what)
#define ANY_COUNT (-1)

typedef struct {
    native_source *dataset;
    hid_t file;
    const char *group, *field; /* where `find` looks */
    int64_t found_count;
} index_reader;

/* Points `*(const T **)array` at an array of `count` elements. */
static collate_status find(index_reader *reader, const char *name, collate_dtype dtype,
                           int64_t count, void *array, collate_error *error) {
    char *path;
    if (asprintf(&path, "/%s/%s/%s", reader->group, reader->field, name) < 0)
        return FAIL_MEMORY(error);
    hid_t id = H5Dopen2(reader->file, path, H5P_DEFAULT);
    uint64_t bytes = id < 0 ? 0 : H5Dget_storage_size(id);
    uint64_t position = bytes ? H5Dget_offset(id) : 0;
    hdf5_close(id);

    const file_map *index = &reader->dataset->index;
    uint64_t size = (uint64_t)dtype_size(dtype), end = (uint64_t)index->bytes;
    reader->found_count = (int64_t)(bytes / size);
    bool fits = id >= 0 && position <= end && bytes <= end - position && position % size == 0 &&
                (count == ANY_COUNT || reader->found_count == count);
    *(const void **)array = index->data + (fits ? position : 0);
    collate_status status = fits ? COLLATE_OK : MALFORMED(error, path);
    free(path);
    return status;
}

/* Offsets start at 0 and grow by at least `least`. Gives the largest step. */
static collate_status find_offsets(index_reader *reader, const char *name, int64_t count,
                                   int64_t least, const int64_t **offsets, int64_t *longest,
                                   collate_error *error) {
    TRY(find(reader, name, COLLATE_INT64, count + 1, offsets, error));
    const int64_t *at = *offsets;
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

static collate_status read_text(index_reader *reader, collate_field *info, field_index *field,
                                collate_error *error) {
    int64_t records = reader->dataset->head.summary.records;
    TRY(find_offsets(reader, "offsets", records, 1, &field->offsets, &info->shape[0], error));
    info->shape[0]--;
    info->total_length = field->offsets[records] - records;
    TRY(find(reader, "values", COLLATE_TEXT, field->offsets[records], &field->values, error));
    if (field->values[field->offsets[records] - 1] != '\0')
        return MALFORMED(error, "text does not end");
    return COLLATE_OK;
}

static collate_status check_shard(const native_source *dataset, const collate_field *info,
                                  const field_index *field, int64_t shard, collate_error *error) {
    const shard_field *shards = &dataset->shard_fields[field - dataset->head.field_indexes];
    if (shards->dtypes[shard] >= NUMERIC_DTYPES)
        return MALFORMED(error, "unknown element type");
    int64_t first = dataset->shard_offsets[shard], end = dataset->shard_offsets[shard + 1];
    /* Buffers are sized by the field's type. A shard of empty arrays may have any. */
    if (field->offsets[end] > field->offsets[first] &&
        dtype_size(shards->dtypes[shard]) > dtype_size(info->dtype))
        return MALFORMED(error, "a shard's element type is wider than its field's");
    int64_t row_bytes = field_width(info) * dtype_size(shards->dtypes[shard]);
    if (size_add(shards->positions[shard],
                 (field->offsets[end] - field->offsets[first]) * row_bytes) == SIZE_HUGE)
        return MALFORMED(error, "a position is out of range");
    for (int64_t i = first; i < end; i++) {
        int64_t bytes = (field->offsets[i + 1] - field->offsets[i]) * row_bytes;
        if (field->checksum_offsets[i + 1] - field->checksum_offsets[i] !=
            size_ceil_div(bytes, CHECKSUM_BLOCK_BYTES))
            return MALFORMED(error, "checksums do not match the lengths");
    }
    return COLLATE_OK;
}

static collate_status read_array(index_reader *reader, collate_field *info, field_index *field,
                                 bool in_index, collate_error *error) {
    const source *head = &reader->dataset->head;
    shard_field *shards = &reader->dataset->shard_fields[field - head->field_indexes];
    int64_t records = head->summary.records, count = head->summary.shards;
    TRY(find_offsets(reader, "offsets", records, 0, &field->offsets, &info->shape[0], error));
    info->total_length = field->offsets[records];
    if (size_mul(size_mul(field_width(info), 8), size_max(info->total_length, 1)) == SIZE_HUGE)
        return MALFORMED(error, "a field is too large");
    if (in_index)
        return find(reader, "values", info->dtype, info->total_length * field_width(info),
                    &field->values, error);

    int64_t unused;
    TRY(find_offsets(reader, "checksum_offsets", records, 0, &field->checksum_offsets, &unused,
                     error));
    TRY(find(reader, "checksums", COLLATE_UINT64, field->checksum_offsets[records],
             &field->checksums, error));
    TRY(find(reader, "shard_positions", COLLATE_INT64, count, &shards->positions, error));
    TRY(find(reader, "shard_dtypes", COLLATE_UINT8, count, &shards->dtypes, error));
    for (int64_t shard = 0; shard < count; shard++)
        TRY(check_shard(reader->dataset, info, field, shard, error));
    return COLLATE_OK;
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
    reader->field = info->name;
    if (!dtype_parse(dtype, &info->dtype)) {
        info->dtype = COLLATE_TEXT;
        return read_text(reader, info, field, error);
    }
    info->is_audio = is_audio;
    info->ndim = (int)json_array_size(shape);
    for (int i = 1; i < info->ndim; i++)
        info->shape[i] = json_integer_value(json_array_get(shape, (size_t)i));
    if (info->ndim > 0)
        return read_array(reader, info, field, in_index, error);
    info->shape[0] = 1;
    info->total_length = reader->dataset->head.summary.records;
    return find(reader, "values", info->dtype, info->total_length, &field->values, error);
}

static collate_status read_description(index_reader *reader, json_t **fields,
                                       collate_error *error) {
    native_source *dataset = reader->dataset;
    const char *text;
    TRY(find(reader, "schema", COLLATE_UINT8, ANY_COUNT, &text, error));
    dataset->description = json_loadb(text, (size_t)reader->found_count, 0, NULL);
    json_int_t records, shards, bytes;
    if (!dataset->description ||
        json_unpack(dataset->description, "{sI sI sI so}", "records", &records, "shards", &shards,
                    "shard_bytes", &bytes, "fields", fields) != 0 ||
        records > INT32_MAX || shards < 1 || shards > records)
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

/* No checksum covers the header's version, so the schema has to bear it out. */
static collate_status read_clock(native_source *dataset, const json_t *fields,
                                 collate_error *error) {
    source *head = &dataset->head;
    const json_t *audio = json_object_get(dataset->description, "audio_field");
    if ((audio != NULL) != (head->summary.format_version >= FORMAT_CLOCK_VERSION))
        return MALFORMED(error, "the schema is not of the header's format version");
    head->audio = fields_find_audio(head->fields, head->field_count, json_string_value(audio));
    if (!audio)
        return COLLATE_OK;
    if (json_is_string(audio) != (head->audio >= 0))
        return MALFORMED(error, "the main audio field");
    for (size_t i = 0; i < head->field_count; i++)
        TRY(read_rate(json_array_get(fields, i), &head->fields[i], error));
    return COLLATE_OK;
}

static collate_status read_arrays(index_reader *reader, collate_error *error) {
    native_source *dataset = reader->dataset;
    json_t *fields;
    TRY(read_description(reader, &fields, error));

    int64_t unused, shards = dataset->head.summary.shards;
    reader->group = "shards";
    TRY(find_offsets(reader, "offsets", shards, 1, &dataset->shard_offsets, &unused, error));
    if (dataset->shard_offsets[shards] != dataset->head.summary.records)
        return MALFORMED(error, "the shards do not add up");
    TRY(find(reader, "checksums", COLLATE_UINT64, shards, &dataset->shard_checksums, error));

    reader->group = "keys";
    TRY(read_text(reader, &dataset->head.key_field, &dataset->head.keys, error));
    reader->group = "fields";
    for (size_t i = 0; i < dataset->head.field_count; i++)
        TRY(read_field(reader, json_array_get(fields, i), &dataset->head.fields[i],
                       &dataset->head.field_indexes[i], error));
    return read_clock(dataset, fields, error);
}

static collate_status read_file(native_source *dataset, int fd, const char *path,
                                collate_error *error) {
    format_header header;
    TRY(format_read_header(fd, FORMAT_INDEX_MAGIC, &header, error));
    TRY(file_map_open(fd, &dataset->index, error));
    if (format_checksum(&dataset->index) != header.checksum)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "checksum mismatch. Restore the index from a copy, or convert the data again");
    dataset->head.checksum = header.checksum;
    dataset->head.summary.format_version = (int)header.version;

    index_reader reader = {.dataset = dataset, .group = "", .field = ""};
    hdf5_enter();
    collate_status status = hdf5_open_file(path, fd, &reader.file, error);
    if (status == COLLATE_OK)
        status = read_arrays(&reader, error);
    hdf5_close(reader.file);
    hdf5_leave();
    return status;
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
        status = read_file(dataset, fd, path, error);
        if (status != COLLATE_OK)
            error_prefix(error, "%s", path);
        free(path);
    }
    close(fd);
    return status;
}

void index_close(native_source *dataset) {
    free(dataset->shard_fields);
    json_decref(dataset->description);
    file_map_close(&dataset->index);
}
