/* Trying an HDF5 file in a child process, since libhdf5 may crash or hang on a damaged one. */
#pragma once

#include "base/error.h"

/* COLLATE_ERROR_DATA if the child did not survive. A file that is merely refused passes, and the
 * conversion then says why. Call it while the process has one thread. */
collate_status trial_of_hdf5(const char *path, const collate_options *options,
                             collate_error *error);
