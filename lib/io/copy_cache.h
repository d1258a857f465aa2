/* Local copies of whole remote files, which one process of a node fetches for all. */
#pragma once

#include "io/remote.h"

typedef struct {
    const char *name; /* in its folder */
    cache_key key;    /* with the file's size */
    /* Whether a copy is whole and undamaged. */
    bool (*is_sound)(const void *context, int fd);
    const void *context;
} copy_request;

/* Opens a sound copy, which is fetched unless `cache_dir` (as for cache_folder) has one. Where none
 * can be written there, the copy is in memory. Only for the caller's thread. */
collate_status copy_cache_open(const remote_folder *folder, const copy_request *request,
                               const char *cache_dir, int *fd, collate_error *error);
