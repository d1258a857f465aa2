/* The constants of the on-disk format, and the header of its files. See docs/format.md. */
#pragma once

#include "base/file.h"
#include "codec/decoder.h"

/* Each file is written in the lowest version that it needs. */
#define FORMAT_FIRST_VERSION 1
#define FORMAT_VERSION 2 /* the newest, which only an index can have */

#define FORMAT_HEADER_BYTES 512 /* HDF5's user block */
#define FORMAT_SHORT_BYTES 2048 /* an array field whose mean is at most this is in the index */
#define FORMAT_SMALL_INDEX_BYTES (32 << 20) /* a larger one is written in version 2 */
#define FORMAT_INDEX_NAME "index.h5"
#define FORMAT_FIRST_SHARD_NAME "shard-00000.h5"
#define FORMAT_INDEX_MAGIC "COLLATEI"
#define FORMAT_SHARD_MAGIC "COLLATES"

typedef struct {
    char magic[8];
    uint64_t version;
    int64_t bytes;     /* of the whole file */
    uint64_t checksum; /* of all that follows the header or, in version 2, of the trailer */
    int64_t trailer;   /* its position, or 0 in version 1 */
    char zeros[FORMAT_HEADER_BYTES - 40];
} format_header;

/* Where version 2 finds one value: a row of the array `places`. */
typedef struct {
    int64_t file; /* a shard, or -1 less the number of a link */
    int64_t offset, bytes;
    int64_t first_checksum;
    int64_t start; /* as in coded_rows; or, if its form is marked, a row of `marks` */
} format_place;

typedef struct {
    int64_t start;
    seek_mark mark;
} format_mark;

enum {
    FORMAT_PLACE_COLUMNS = sizeof(format_place) / sizeof(int64_t),
    FORMAT_MARK_COLUMNS = sizeof(format_mark) / sizeof(int64_t),
    FORMAT_MOST_FORMS = 65536
};

typedef struct {
    char text[32];
} shard_name;

/* Between CODEC_* and its name in the schema. An unknown name gives -1. */
const char *format_codec_name(int64_t codec);
int64_t format_codec_number(const char *name);

shard_name format_shard_name(int64_t shard);
bool format_is_shard_name(const char *name);
/* An array's path in its file, to be freed; or NULL. `group` and `field` may be empty. */
char *format_array_path(const char *group, const char *field, const char *name);

collate_status format_check_header(const format_header *header, const char *magic,
                                   int64_t file_bytes, collate_error *error);
/* Reads and checks the header of an open file, its size included. */
collate_status format_read_header(int fd, const char *magic, format_header *header,
                                  collate_error *error);
uint64_t format_checksum(const file_map *file);
/* Whether the file has this header, which has been checked, and every byte that goes with it. */
bool format_index_is_sound(const file_map *file, const format_header *header);
