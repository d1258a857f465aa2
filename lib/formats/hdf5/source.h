/* Reading an HDF5 file that someone else wrote, in place. See docs/hdf5.md.
 *
 *   file, walk, object, type, heap     what the file holds, as a tree; the only callers of HDF5
 *   layout, columns, bounds, names     which part of which node is each record's: a table of cells
 *   shape, fields, index               the table as a dataset's fields
 *   cell                               reading one value
 *
 * The result is an index like a native dataset's, with the file as its only shard. */
#pragma once

#include "dataset/source.h"

extern const source_type hdf5_source_type;
