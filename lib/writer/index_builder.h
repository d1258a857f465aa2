/* A dataset that is being written: the shard that is filling, and all that the index will hold. */
#pragma once

#include "dataset/schema.h"
#include "writer/column.h"

typedef struct {
    column indexed; /* numbers, text, and arrays for as long as they stay short */
    buffer offsets; /* int64: in rows for an array, in bytes for text */
    char *classes;  /* a JSON array, or NULL */
    /* Arrays only: */
    column shard;
    bool is_large; /* too long for the index */
    buffer checksums, checksum_offsets;
    buffer shard_positions, shard_dtypes;
} builder_field;

typedef struct {
    schema schema;
    builder_field *fields;
    string_set keys;
    buffer first_records; /* int64: of each shard, the one that is filling included */
    buffer shard_checksums;
    int64_t shard_count; /* written so far */
    int64_t shard_bytes; /* in the shard that is filling */
    int64_t bytes;       /* of the shards written so far */
} index_builder;

/* `values` come from schema_check on the builder's schema. */
collate_status builder_add(index_builder *builder, const char *key,
                           const collate_value *const *values, collate_error *error);
/* `has_lists` is for a field of the option multi_label. It must come after the last shard. */
collate_status builder_set_classes(index_builder *builder, int field, const char *const *names,
                                   size_t count, bool has_lists, collate_error *error);
collate_status builder_write_shard(index_builder *builder, const char *path, collate_error *error);
collate_status builder_write_index(index_builder *builder, const char *path, collate_error *error);
void builder_free(index_builder *builder);
