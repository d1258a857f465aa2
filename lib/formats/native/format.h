/* The constants of the on-disk format, and the header of its files. See docs/format.md. */
#pragma once

#include "base/file.h"

/* Each file is written in the lowest version that it needs. */
#define FORMAT_FIRST_VERSION 1
#define FORMAT_CLOCK_VERSION 2 /* an index with rates of fields, or with several audio fields */
#define FORMAT_VERSION 2       /* the newest that is read */

#define FORMAT_HEADER_BYTES 512 /* HDF5's user block */
#define FORMAT_SHORT_BYTES 2048 /* an array field whose mean is at most this is in the index */
#define FORMAT_INDEX_NAME "index.h5"
#define FORMAT_INDEX_MAGIC "COLLATEI"
#define FORMAT_SHARD_MAGIC "COLLATES"

typedef struct {
    char magic[8];
    uint64_t version;
    int64_t bytes;     /* of the whole file */
    uint64_t checksum; /* of all that follows the header */
    char zeros[FORMAT_HEADER_BYTES - 32];
} format_header;

typedef struct {
    char text[32];
} shard_name;

shard_name format_shard_name(int64_t shard);
bool format_is_shard_name(const char *name);

/* Reads and checks the header of an open file, its size included. */
collate_status format_read_header(int fd, const char *magic, format_header *header,
                                  collate_error *error);
uint64_t format_checksum(const file_map *file);
