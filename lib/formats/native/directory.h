/* Finding the arrays of a mapped index. They are used in place, so the ranks of a node share them.
 */
#pragma once

#include "dataset/guard.h"
#include "formats/hdf5_access.h"
#include "formats/native/format.h"

#define MALFORMED(error, what) FAIL(error, COLLATE_ERROR_DATA, "malformed index: %s", what)
#define ANY_COUNT (-1)

typedef struct {
    const file_map *index;
    hid_t file;                /* version 1 asks HDF5, once all of the index is verified */
    struct json_t *places;     /* version 2 has a list in its trailer, */
    index_guard *guard;        /* and leaves the arrays to this */
    const char *group, *field; /* where directory_find looks */
    int64_t found_count;
} directory;

/* `guard` is started for version 2. Call directory_close afterwards, even after a failure. */
collate_status directory_open(directory *directory, const file_map *index,
                              const format_header *header, const char *path, int fd,
                              index_guard *guard, collate_error *error);
void directory_close(directory *directory);

/* Points `*(const T **)array` at an array of `count` elements. */
collate_status directory_find(directory *directory, const char *name, collate_dtype dtype,
                              int64_t count, void *array, collate_error *error);
/* The same, for an array that is needed at once. */
collate_status directory_read(directory *directory, const char *name, collate_dtype dtype,
                              int64_t count, void *array, collate_error *error);
