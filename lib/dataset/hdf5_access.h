/* The way into libhdf5: one thread at a time, with its error printing off. */
#pragma once

#include <hdf5.h>

#include "base/error.h"

/* Every HDF5 call, the ones below included, goes between these two. */
void hdf5_enter(void);
void hdf5_leave(void);

/* Sets "`what`: HDF5's innermost reason". Call it before any other HDF5 function. */
void hdf5_explain(collate_status status, const char *what, collate_error *error);
#define FAIL_HDF5(error, status, what) (hdf5_explain(status, what, error), status)

/* Closes an identifier of any kind; a negative one is ignored. */
void hdf5_close(hid_t id);
/* Opens for reading, without the file locking that fails on Lustre and NFS. */
collate_status hdf5_open_file(const char *path, hid_t *file, collate_error *error);
/* A new little-endian type that h5py maps to NumPy's; negative on failure. */
hid_t hdf5_make_type(collate_dtype dtype);
