/* Finding the rows of a variable-length column in the file.
 *
 * HDF5 tells a row's length only by reading the row, and never where it lies. But the column holds
 * a reference for each row, and the row's values lie plainly in a "global heap collection". Both
 * are described in the HDF5 File Format Specification. So an open reads no values, and workers
 * read the rows as they read any other array. */
#pragma once

#include "base/error.h"

typedef struct {
    int64_t base;                     /* addresses count from the end of the user block */
    size_t address_bytes, size_bytes; /* at most 8 */
} heap_geometry;

typedef struct {
    int fd;
    int64_t file_bytes;
    heap_geometry geometry;
    const char *references; /* one for each row, as they are stored */
    int64_t row_count, element_bytes;
} heap_column;

typedef struct {
    int64_t position, length; /* in the file, and in elements */
} heap_row;

/* A reference is a length, a collection's address and an object's number. */
static inline size_t heap_reference_bytes(const heap_geometry *geometry) {
    return 4 + geometry->address_bytes + 4;
}

collate_status heap_find_rows(const heap_column *column, heap_row *rows, collate_error *error);
