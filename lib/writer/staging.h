/* The folder in which a new dataset grows, inside its destination, and putting it in place.
 * A kill at any moment leaves the old dataset, the new one, or no index. The old one is removed
 * only once the new one is in place. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

#define STAGING_NAME ".collate-partial"

typedef struct {
    char folder[PATH_MAX]; /* absolute, in case the caller changes directory */
    int lock_fd;           /* -1 unless the staging folder is ours */
    pid_t process;
    bool made_folder, has_dataset;
} staging;

typedef struct {
    char text[PATH_MAX + 300];
} staged_path;

/* What becomes of a dataset that is in the folder. */
typedef enum { STAGING_REFUSES, STAGING_REPLACES, STAGING_EXTENDS } staging_mode;

/* Call staging_close afterwards, even after a failure. */
collate_status staging_open(staging *staging, const char *folder, staging_mode mode,
                            collate_error *error);
staged_path staging_path(const staging *staging, const char *name);
/* Brings in another dataset's shards, as `first` and on. They stay where they are too, if they can.
 */
collate_status staging_take_shards(const staging *staging, const char *folder, int64_t first,
                                   int64_t count, collate_error *error);
collate_status staging_commit(staging *staging, int64_t shard_count, collate_error *error);
/* Adds the shards to those of the folder's dataset, as `first` and on, and replaces its index. */
collate_status staging_commit_more(staging *staging, int64_t first, int64_t shard_count,
                                   collate_error *error);
/* Removes what was not committed. */
void staging_close(staging *staging);
