/* Our own datasets as a source: a mapped index, and shards. See docs/format.md. */
#pragma once

#include "dataset/source.h"
#include "formats/native/format.h"

/* Where the values of an array that is not in the index are. */
typedef struct {
    /* Version 1, for each shard: where they begin, and their type. */
    const int64_t *positions;
    const uint8_t *dtypes;
    /* Version 2, for each record, and under the guard: */
    const format_place *places;
    const uint16_t *form_numbers;
    const seek_point *seek_points; /* one for each checksum, or NULL */
    const format_mark *marks;
    int64_t checksum_count, mark_count;
    value_form *forms;
} shard_field;

/* Other people's files. The arrays are under the guard. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1], in `paths` */
    const char *paths;
    const int64_t *sizes;
} link_table;

/* The arrays point into the index. */
typedef struct {
    source head;
    int folder_fd;
    bool use_mmap;
    file_map index;
    index_guard guard;
    struct json_t *description;   /* owns the names of fields and classes */
    const int64_t *shard_offsets; /* [shards + 1], in records; only version 1 has them */
    const uint64_t *shard_checksums;
    shard_field *shard_fields;
    link_table links;
    struct shard_file *shard_files;
} native_source;

extern const source_type native_source_type, remote_source_type;

/* Fails unless the header is that of the shard which the index describes. */
collate_status shard_check_identity(const native_source *source, int64_t shard,
                                    const format_header *header, collate_error *error);
/* Checks all of a shard's bytes. Sets `*is_opened` once its header has passed. */
typedef collate_status (*shard_check_fn)(const native_source *source, int64_t shard,
                                         bool *is_opened, collate_error *error);
/* As collate_dataset_verify. */
collate_status shards_verify(const native_source *source, shard_check_fn check,
                             collate_damage_fn report, void *context, collate_error *error);

/* Maps the index that is open as `fd`, and fills in all that comes from it. Version 1 is checked
 * whole, and version 2 as it is used. `path` is a name of the same file, or NULL. */
collate_status index_read_file(native_source *source, int fd, const char *path,
                               collate_error *error);
/* The same for the index in the source's folder. */
collate_status index_read(native_source *source, collate_error *error);
/* Checks what has not been used yet. */
collate_status index_verify(const native_source *source, collate_error *error);
void index_close(native_source *source);
