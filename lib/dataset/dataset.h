/* An open dataset: its fields, and where each record's values are. Nothing in it changes after
 * open except the table of open shards, so any thread may read it. */
#pragma once

#include "dataset/format.h"
#include "dataset/schema.h"
#include "dataset/selection.h"

/* Pointers into the mapped index, all checked at open. A foreign file has the first two. */
typedef struct {
    const int64_t *offsets; /* [records + 1]: in rows for an array, in bytes for text */
    const char *values;     /* NULL for an array that lies in the shards */
    const uint64_t *checksums;
    const int64_t *checksum_offsets;
    const int64_t *shard_positions;
    const uint8_t *shard_dtypes;
} field_index;

struct collate_dataset {
    char *path;
    char *real_path; /* absolute, for opening its files again */
    int folder_fd;
    collate_summary summary;
    uint64_t checksum; /* tells it from other datasets, wherever it lies */
    bool verify, use_mmap;

    size_t field_count;
    collate_field *fields;
    collate_field key_field; /* the lengths of the keys */
    field_choice *choices;
    int audio; /* the audio field's position, or -1 */

    file_map index;
    struct json_t *description; /* owns the names of fields and classes */
    field_index keys, *field_indexes;
    const int64_t *shard_offsets; /* [shards + 1], in records */
    const uint64_t *shard_checksums;
    struct shard_file *shard_files;

    struct foreign *foreign; /* for someone else's HDF5 file, which has no index file or shards */

    /* Several datasets that were opened as one. It then has no index or files of its own. */
    collate_dataset **parts;
    int64_t part_count;
    int64_t *part_offsets; /* [parts + 1], in records */
    size_t *part_fields;   /* [part][field]: the field's position in that part */
};

/* One record's value of one field. */
typedef struct {
    int64_t length; /* rows of an array, bytes of text without its zero, 1 for a number */
    collate_dtype dtype;
    const char *memory;             /* the value, or NULL if it has to be fetched from: */
    const collate_dataset *dataset; /* of several, the part; the rest is in its terms */
    int64_t shard, position;
    const uint64_t *checksums; /* NULL in a foreign file */
    const struct cell *cell;   /* in place of a position, for a foreign value that needs decoding */
    int64_t record;            /* these two are for messages */
    size_t field;
    bool is_blank; /* it reads as zeros, whatever the file holds */
    /* Both are 0 unless a crop has narrowed `length`. The members above stay the whole value's. */
    int64_t skipped_bytes, whole_bytes;
} extent;

static inline int64_t extent_bytes(const extent *array, const collate_field *field) {
    return array->length * field_width(field) * dtype_size(array->dtype);
}

static inline void extent_narrow(extent *array, const collate_field *field, int64_t first,
                                 int64_t count) {
    int64_t row_bytes = field_width(field) * dtype_size(array->dtype);
    array->skipped_bytes = first * row_bytes;
    array->whole_bytes = array->length * row_bytes;
    array->length = count;
}

extent dataset_locate(const collate_dataset *dataset, size_t field, int64_t record);
/* The extent's length alone, which is much less work. */
int64_t dataset_length(const collate_dataset *dataset, size_t field, int64_t record);
/* A hint that the record is about to be located. */
void dataset_prefetch(const collate_dataset *dataset, int64_t record);
const char *dataset_key(const collate_dataset *dataset, int64_t record);

/* Maps and checks the index, and fills in all that comes from it. */
collate_status index_read(collate_dataset *dataset, collate_error *error);
void index_close(collate_dataset *dataset);
