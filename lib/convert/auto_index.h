/* Opening what is no dataset: a folder of clips, a manifest or tar files. They are converted with
 * codec=link into the cache, once, and again when a list or a folder that was read has changed. */
#pragma once

#include "dataset/source.h"

/* False for a dataset, an HDF5 file, and what is not there. */
bool auto_index_is_needed(const char *path);
/* As source_open, for one index of all the paths. */
collate_status auto_index_open(const source_type *const *types, char *const *paths, size_t count,
                               const settings *settings, source **source, collate_error *error);

/* Gives this thread's conversions to `report`, and not to the log; NULL ends that. While another
 * process makes the index, it is called with COLLATE_EVENT_READING. It is for the Python package,
 * and no part of the interface. */
COLLATE_API void collate_private_report_indexing(collate_progress_fn report, void *context);
