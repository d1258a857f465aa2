/* The folder in which a new dataset grows, inside its destination, and putting it in place.
 * A kill at any moment leaves the old dataset, the new one, or no index. The old one is removed
 * only once the new one is in place. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

typedef struct {
    char folder[PATH_MAX]; /* absolute, in case the caller changes directory */
    int lock_fd;           /* -1 unless the staging folder is ours */
    pid_t process;
    bool made_folder;
} staging;

typedef struct {
    char text[PATH_MAX + 300];
} staged_path;

/* Call staging_close afterwards, even after a failure. */
collate_status staging_open(staging *staging, const char *folder, bool overwrite,
                            collate_error *error);
staged_path staging_path(const staging *staging, const char *name);
collate_status staging_commit(staging *staging, int64_t shard_count, collate_error *error);
/* Removes what was not committed. */
void staging_close(staging *staging);
