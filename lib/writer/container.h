/* Writing one file of the format: contiguous HDF5 arrays behind a checksummed header. */
#pragma once

#include "base/buffer.h"
#include "formats/native/format.h"

typedef struct {
    char *path; /* inside the file */
    collate_dtype dtype;
    int ndim;
    int64_t shape[COLLATE_MAX_DIMS];
    const void *data; /* borrowed until the file is written */
    int64_t bytes;
    int64_t position; /* in the file, once it is written; 0 if the array is empty */
} container_array;

typedef struct {
    buffer arrays; /* container_array, in the order they were added */
} container;

/* Adds `group`/`field`/`name`, where the first two may be "". The array has `rows` entries, each
 * with the trailing axes of `like`, or none if that is NULL. */
collate_status container_add(container *container, const char *group, const char *field,
                             const char *name, collate_dtype dtype, const void *data, int64_t rows,
                             const collate_field *like, collate_error *error);
/* The same for a 1-D array that fills a buffer. */
collate_status container_add_buffer(container *container, const char *group, const char *field,
                                    const char *name, collate_dtype dtype, const buffer *values,
                                    collate_error *error);
/* Starts the file on its way to the disk, but does not wait for that. */
collate_status container_write(container *container, const char *path, const char *magic,
                               uint64_t version, format_header *header, collate_error *error);
void container_free(container *container);
