/* A source says where the values of its records are. lib/formats has one type for each format that
 * is read in place. Nothing in a source changes after open except which of its files are open, so
 * any thread may read it. */
#pragma once

#include <sys/stat.h>

#include "base/settings.h"
#include "codec/codec.h"
#include "dataset/guard.h"
#include "dataset/schema.h"
#include "io/hold.h"
#include "io/io.h"

typedef struct source source;

/* One record's value of one field. */
typedef struct {
    int64_t length; /* rows of an array, bytes of text without its zero, 1 for a number */
    collate_dtype dtype;
    int sample_rate;    /* of audio; 0 if unknown */
    const char *memory; /* the elements, or NULL if they have to be read from: */
    const source *source;
    int64_t record; /* these two are in that source's terms */
    size_t field;
    int64_t file, offset, stored_bytes;
    bool is_indirect; /* it is no run of bytes in the file, so its source fetches it whole */
    bool is_linked;   /* its file is someone else's, and may have changed */
    bool is_remote;   /* its file is at a URL */
    bool is_lost;     /* the index is damaged where it tells of it */
    const uint64_t *checksums; /* NULL if the source has none */
    const value_form *form;    /* NULL for plain elements from the first stored byte on, or: */
    int64_t start;             /* these three as in coded_rows */
    const seek_point *seek_points;
    const seek_mark *mark;
} location;

/* A range of a value's rows, in decoded bytes. */
typedef struct piece {
    location location;
    int64_t skipped_bytes, bytes;
    bool is_blank; /* what is not in memory reads as zeros */
} piece;

typedef struct {
    size_t size;     /* of its own struct, which begins with a `source` */
    bool reads_urls; /* and no paths, for which there is: */
    bool (*recognises)(const struct stat *file);
    /* Fills in the source, which has only its paths. `close` follows even after a failure. */
    collate_status (*open)(source *source, const settings *settings, collate_error *error);
    /* Frees what the type's own struct holds. */
    void (*close)(source *source);
    /* Completes the location of an array that is not in memory, from `dtype` and `file` on. */
    void (*locate)(location *value);
    /* The caller closes the file, unless the source shares it among its readers. */
    collate_status (*open_file)(const source *source, int64_t file, io_file *opened,
                                bool *is_shared, collate_error *error);
    /* A shared file that is open already, or else NULL. It never waits. */
    const io_file *(*find_shared)(const source *source, int64_t file);
    /* Gives a shared file a fresh handle, while its readers go on using it. */
    collate_status (*reopen_file)(const source *source, int64_t file, collate_error *error);
    /* Only for a type that has such values. The buffers are the calling thread's. */
    collate_status (*read_indirect)(const location *value, buffer *into, buffer *spare,
                                    collate_error *error);
    /* For remote values, in place of those four. The second takes the failure of a read that found
     * wrong bytes or none, and puts its cause in its place if that is not the record's. */
    remote_value (*find_remote)(const location *value);
    collate_status (*explain_failure)(const location *value, const atomic_bool *is_cancelled,
                                      collate_error *error);
    /* Puts the file's name before the message, which those above leave out. */
    void (*name_file)(const source *source, int64_t file, collate_error *error);
    /* As collate_dataset_verify. */
    collate_status (*verify)(const source *source, collate_damage_fn report, void *context,
                             collate_error *error);
} source_type;

/* What a source has in memory of a field. */
typedef struct {
    const int64_t *offsets; /* [records + 1]: rows of an array, bytes of text; NULL for a number */
    const char *values;     /* NULL for an array that has to be read */
    const uint64_t *checksums;
    const int64_t *checksum_offsets; /* [records + 1], or NULL */
    const value_form *forms;         /* those that its values have, if the source lists them */
    size_t form_count;
    bool rate_varies; /* between those */
    int64_t revision; /* how often its values have been replaced */
} field_index;

struct source {
    const source_type *type;
    char *path;      /* as it was given */
    char *real_path; /* absolute, for opening its files again */
    collate_summary summary;
    uint64_t checksum;  /* tells it from other sources, wherever it lies. Added fields leave it */
    uint64_t origin;    /* its checksum before any records were added, or 0 if none were */
    index_guard *guard; /* of the field indexes and the keys; NULL if they were checked at open */

    size_t field_count;
    collate_field *fields; /* this, each one's `classes` and the next are freed at close */
    field_index *field_indexes;
    int audio;               /* the main audio field's position, or -1 */
    bool has_further_audio;  /* as it is stored */
    collate_field key_field; /* the lengths of the keys */
    field_index keys;
};

/* Opens a path as the first of `types`, which end with NULL, that recognises it. Call source_close
 * afterwards, even after a failure. */
collate_status source_open(const source_type *const *types, const char *path,
                           const settings *settings, source **source, collate_error *error);
void source_close(source *source);

location source_locate(const source *source, size_t field, int64_t record);

/* What a type of source says about the sample rate of one value, or 0. */
typedef int (*source_rate_fn)(const source *source, size_t field, int64_t record);
/* Gives an audio field the rate that its records state, in a field of numbers beside or above it or
 * else by `otherwise`, which may be NULL. They must all state the same. */
collate_status source_find_rate(source *source, size_t field, source_rate_fn otherwise,
                                collate_error *error);

/* Fails once any use of the source has met damage in its index. */
collate_status source_check(const source *source, collate_error *error);

/* The step from a record's offset to the next, which is from `least` to `most`; or -1 if the
 * index is damaged. */
static inline int64_t source_step(const source *source, const int64_t *offsets, int64_t record,
                                  int64_t least, int64_t most) {
    const int64_t *at = offsets + record;
    if (!source->guard)
        return at[1] - at[0];
    if (!guard_admits(source->guard, at, 2 * sizeof *at))
        return -1;
    if (at[0] >= 0 && at[1] >= at[0] && at[1] <= offsets[source->summary.records] &&
        at[1] - at[0] >= least && at[1] - at[0] <= most)
        return at[1] - at[0];
    guard_reject(source->guard, "malformed index: offsets are out of order");
    return -1;
}

/* The location's length alone, which is much less work. */
static inline int64_t source_length(const source *source, size_t field, int64_t record) {
    const int64_t *offsets = source->field_indexes[field].offsets;
    if (!offsets)
        return 1;
    const collate_field *info = &source->fields[field];
    int64_t zero = info->dtype == COLLATE_TEXT;
    return size_max(source_step(source, offsets, record, zero, info->shape[0] + zero) - zero, 0);
}

const char *source_key(const source *source, int64_t record);

/* Which of `count` runs of records, such as shards or sources, has the record. */
static inline int64_t run_of(const int64_t *offsets, int64_t count, int64_t record) {
    int64_t low = 0, high = count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (offsets[middle] <= record)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Once it is decoded. */
static inline int64_t location_bytes(const location *array, const collate_field *field) {
    return array->length * field_width(field) * dtype_size(array->dtype);
}

static inline void piece_cut(piece *piece, const collate_field *field, int64_t first,
                             int64_t count) {
    int64_t row_bytes = field_width(field) * dtype_size(piece->location.dtype);
    piece->skipped_bytes = first * row_bytes;
    piece->bytes = count * row_bytes;
}
