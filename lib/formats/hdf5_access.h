/* The way into libhdf5: one thread at a time, with its error printing off. */
#pragma once

#include <hdf5.h>

#include "base/file.h"

/* Every HDF5 call, the ones below included, goes between these two. */
void hdf5_enter(void);
void hdf5_leave(void);
/* For closing, which must not wait for another thread's stalled read. False if it has not entered.
 * The identifiers can then be left for the next hdf5_leave. */
bool hdf5_enter_soon(void);
void hdf5_close_later(hid_t id);

/* Sets "`what`: HDF5's innermost reason", and says so if that may be a newer file format.
 * Call it before any other HDF5 function. True if it is the storage that has failed. */
bool hdf5_explain(collate_status status, const char *what, collate_error *error);
#define FAIL_HDF5(error, status, what)                                                             \
    (hdf5_explain(status, what, error) ? COLLATE_ERROR_IO : (status))

typedef struct {
    char text[40];
} hdf5_version;

/* Of the library that is loaded. */
hdf5_version hdf5_get_version(void);

/* Closes an identifier of any kind; a negative one is ignored. */
void hdf5_close(hid_t id);
/* Opens the file that `fd` is open on for reading, without the locking that fails on Lustre and
 * NFS. Close `*file` even after a failure. */
collate_status hdf5_open_file(const char *path, int fd, hid_t *file, collate_error *error);
/* The same for a file that need not have a name. The map must outlive it. */
collate_status hdf5_open_map(const file_map *map, hid_t *file, collate_error *error);
/* Has an open file go on through a copy of the descriptor `fresh`. */
collate_status hdf5_renew_file(hid_t file, int fresh, collate_error *error);
/* A new little-endian type that h5py maps to NumPy's; negative on failure. */
hid_t hdf5_make_type(collate_dtype dtype);
