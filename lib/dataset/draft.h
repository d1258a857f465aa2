/* A dataset that is being written: the shard that is filling, and all that the index will hold. */
#pragma once

#include "dataset/column.h"
#include "dataset/schema.h"

typedef struct {
    column indexed; /* numbers, text, and arrays for as long as they stay short */
    buffer offsets; /* int64: in rows for an array, in bytes for text */
    char *classes;  /* a JSON array, or NULL */
    /* Arrays only: */
    column shard;
    bool is_large; /* too long for the index */
    buffer checksums, checksum_offsets;
    buffer shard_positions, shard_dtypes;
} draft_field;

typedef struct {
    schema schema;
    draft_field *fields;
    string_set keys;
    buffer first_records; /* int64: of each shard, the one that is filling included */
    buffer shard_checksums;
    int64_t shard_count; /* written so far */
    int64_t shard_bytes; /* in the shard that is filling */
    int64_t bytes;       /* of the shards written so far */
} draft;

/* `values` come from schema_check on the draft's schema. */
collate_status draft_add(draft *draft, const char *key, const collate_value *const *values,
                         collate_error *error);
collate_status draft_set_classes(draft *draft, int field, const char *const *names, size_t count,
                                 collate_error *error);
collate_status draft_write_shard(draft *draft, const char *path, collate_error *error);
collate_status draft_write_index(draft *draft, const char *path, collate_error *error);
void draft_free(draft *draft);
