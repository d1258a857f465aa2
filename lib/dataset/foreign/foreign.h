/* Reading an HDF5 file that someone else wrote, in place. See docs/hdf5.md.
 *
 *   source, walk, object, type, heap   what the file holds, as a tree; the only callers of HDF5
 *   layout, columns, bounds, names     which part of which node is each record's: a table of cells
 *   shape, fields, index               the table as a dataset's fields
 *   cell                               reading one value
 *
 * The result is an index like a native dataset's, with the file as its only shard. */
#pragma once

#include "dataset/shard_files.h"

/* Fills in all that index_read does. index_close and foreign_close undo it, also after failure. */
collate_status foreign_open(collate_dataset *dataset, const settings *settings,
                            collate_error *error);
void foreign_close(collate_dataset *dataset);

/* The extent of a value that is not in memory: it has a position, or else a cell to decode. */
extent foreign_locate(const collate_dataset *dataset, size_t field, int64_t record, int64_t length);
shard_handle foreign_handle(const collate_dataset *dataset);
/* Fills `value` with all of an extent that has a cell. Any thread may call it. */
collate_status foreign_decode(const collate_dataset *dataset, const extent *extent, buffer *value,
                              buffer *spare, collate_error *error);
collate_status foreign_reopen(const collate_dataset *dataset, collate_error *error);
