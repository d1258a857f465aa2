/* Our own datasets as a source: a mapped index, and shards. See docs/format.md. */
#pragma once

#include "dataset/source.h"
#include "formats/native/format.h"

/* For each shard: where an array's values begin, and their type. */
typedef struct {
    const int64_t *positions;
    const uint8_t *dtypes;
} shard_field;

/* The arrays point into the index, and were all checked at open. */
typedef struct {
    source head;
    int folder_fd;
    bool use_mmap;
    file_map index;
    struct json_t *description;   /* owns the names of fields and classes */
    const int64_t *shard_offsets; /* [shards + 1], in records */
    const uint64_t *shard_checksums;
    shard_field *shard_fields;
    struct shard_file *shard_files;
} native_source;

extern const source_type native_source_type;

/* Maps and checks the index, and fills in all that comes from it. */
collate_status index_read(native_source *source, collate_error *error);
void index_close(native_source *source);
