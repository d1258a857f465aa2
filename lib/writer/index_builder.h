/* A dataset that is being written: the shard that is filling, and all that the index will hold. */
#pragma once

#include "dataset/schema.h"
#include "formats/native/format.h"
#include "writer/coding.h"
#include "writer/column.h"

typedef struct {
    column indexed; /* numbers, text, and arrays for as long as they stay short */
    buffer offsets; /* int64: in rows for an array, in bytes for text */
    char *classes;  /* a JSON array, or NULL */
    int64_t revision;
    /* Arrays only: */
    column shard;                  /* of bytes, for coded audio */
    bool is_coded;                 /* its values come as coded_value */
    bool is_large;                 /* too long for the index */
    bool is_unplaced;              /* some of its values are only in the index, so all must be */
    buffer places, marks;          /* format_place, format_mark */
    buffer form_numbers, forms;    /* uint16_t, value_form */
    buffer checksums, seek_points; /* the second is empty, or has one for each of the first */
    string_set shared_files;       /* linked, with an int64 in `shared_checksums` for each */
    buffer shared_checksums;
} builder_field;

/* All zeros is an empty one. */
typedef struct {
    struct spool *spool; /* or NULL */
    int64_t codec;       /* CODEC_* */
    bool is_part;        /* to be merged, which needs a place for every array */
    bool is_scattered;   /* the shards are not runs of whole records, as version 1 needs */
    schema schema;
    builder_field *fields;
    string_set keys;
    string_set links;
    buffer link_sizes;    /* int64 */
    buffer first_records; /* int64: of each shard, the one that is filling included */
    buffer shard_checksums;
    int64_t shard_count;       /* written so far */
    int64_t shard_bytes;       /* in the shard that is filling */
    int64_t bytes;             /* of the shards written so far */
    uint64_t identity, origin; /* a source's checksum and origin, if it has grown; else 0 */
} index_builder;

/* Makes the fields of the builder's schema. The first builder_add does it too. */
collate_status builder_start(index_builder *builder, collate_error *error);
/* `values` come from schema_check on the builder's schema. `coded` has an entry for each field,
 * which stands for the value of an audio field unless the codec is raw. */
collate_status builder_add(index_builder *builder, const char *key,
                           const collate_value *const *values, const coded_value *const *coded,
                           collate_error *error);
/* The part of that for a number, text, or an array that is to be in the index alone. */
collate_status builder_add_indexed(collate_field *info, builder_field *field,
                                   const collate_value *value, collate_error *error);
collate_status builder_add_place(builder_field *field, const format_place *place,
                                 const value_form *form, collate_error *error);
/* Moves the place's start into a new row of marks. */
collate_status builder_add_mark(builder_field *field, const seek_mark *mark, format_place *place,
                                collate_error *error);
/* Gives a link's number as a place's file. */
collate_status builder_add_link(index_builder *builder, const char *path, int64_t size,
                                int64_t *file, collate_error *error);
/* `seek_points` may be NULL. */
collate_status builder_add_checksums(builder_field *field, const uint64_t *checksums,
                                     const seek_point *seek_points, int64_t count,
                                     collate_error *error);
/* Lets go of what was kept for a field that turns out too long for the index. */
void builder_make_large(builder_field *field);

collate_status builder_set_classes(index_builder *builder, int field, const char *const *names,
                                   size_t count, bool has_lists, collate_error *error);
collate_status builder_store_classes(builder_field *field, const string_set *classes,
                                     collate_error *error);
/* The last shard of a linked dataset is left out if it would be empty. */
collate_status builder_write_shard(index_builder *builder, const char *path, collate_error *error);
collate_status builder_write_index(index_builder *builder, const char *path, collate_error *error);
void builder_free(index_builder *builder);
