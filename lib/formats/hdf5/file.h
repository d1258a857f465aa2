/* An open HDF5 file that libcollate did not write.
 *
 * The functions here take HDF5's lock themselves, and never log while they hold it. */
#pragma once

#include <time.h>

#include "base/file.h"
#include "formats/hdf5/heap.h"
#include "formats/hdf5/tree.h"
#include "formats/hdf5_access.h"

typedef struct {
    const char *path; /* for messages */
    int fd;
    int64_t bytes;
    struct timespec modified;
    hid_t file;
    buffer kept; /* the columns that stay open, guarded by HDF5's lock */
    tree tree;
} hdf5_file;

/* Call hdf5_file_close afterwards, even after a failure. `path` must outlive the source. */
collate_status hdf5_file_open(hdf5_file *h5, const char *path, collate_error *error);
/* Gives its descriptors fresh handles, if `path` is still that file. Any thread may call it. */
collate_status hdf5_file_reopen(hdf5_file *h5, const char *path, collate_error *error);
/* Lets go of HDF5, once all that is still to be read lies in the file or in memory. */
void hdf5_file_leave_hdf5(hdf5_file *h5);
void hdf5_file_close(hdf5_file *h5);

/* Builds the tree. With `group`, of that group alone and of the way to it; `top` is its node. */
collate_status hdf5_file_walk(hdf5_file *h5, const char *group, node **top, collate_error *error);

/* Brings a whole dataset of numbers or text into the tree's memory. Only while opening. */
collate_status hdf5_file_load(hdf5_file *h5, node *node, collate_error *error);
/* Reads a box of a dataset through HDF5, in the byte order that it is stored in.
 * With `keep`, the dataset stays open for the next call. Any thread may call it. */
collate_status hdf5_file_read_box(hdf5_file *h5, const node *node, const int64_t *start,
                                  const int64_t *count, bool keep, void *into,
                                  collate_error *error);

/* Finds where each row of a NODE_RAGGED lies, without reading its values. */
collate_status hdf5_file_find_rows(hdf5_file *h5, const node *node, heap_row *rows,
                                   collate_error *error);
