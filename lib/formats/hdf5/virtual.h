/* HDF5 gives the fill value for the part of a virtual dataset whose source it cannot find. */
#pragma once

#include "formats/hdf5_access.h"

/* Fails if a source is missing. `creation` is the dataset's property list. */
collate_status virtual_check_sources(hid_t dataset, hid_t creation, collate_error *error);
