/* The shards that a dataset keeps open or mapped, shared by its readers without a lock.
 *
 * A shard is opened at its first read and then kept, until the process has used up its allowance.
 * Nothing is evicted: under shuffled reads, one set of open shards is as good as another. */
#pragma once

#include "dataset/dataset.h"

typedef struct {
    const char *map; /* the whole file, or NULL to read from `fd` */
    int64_t map_bytes;
    int fd;
    bool is_kept; /* otherwise the caller closes `fd` */
} shard_handle;

collate_status shard_files_create(collate_dataset *dataset, collate_error *error);
void shard_files_destroy(collate_dataset *dataset);

/* These three leave the file's name out of their messages. */
collate_status shard_files_get(const collate_dataset *dataset, int64_t shard, shard_handle *handle,
                               collate_error *error);
/* Opens a shard for the caller alone, once its header shows that it is the index's. */
collate_status shard_open(const collate_dataset *dataset, int64_t shard, int *fd,
                          collate_error *error);
/* Gives a kept shard's descriptor a fresh handle, for all of its readers. */
collate_status shard_files_reopen(const collate_dataset *dataset, int64_t shard,
                                  collate_error *error);
