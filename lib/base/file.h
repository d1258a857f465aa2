/* Whole reads and writes, retried when they are interrupted or short. */
#pragma once

#include "base/error.h"

/* A file that ends too soon is COLLATE_ERROR_DATA. Messages leave the file's name to the caller. */
collate_status file_read_at(int fd, void *into, int64_t bytes, int64_t position,
                            collate_error *error);
collate_status file_write_at(int fd, const void *data, int64_t bytes, int64_t position,
                             collate_error *error);

typedef struct {
    const char *data; /* NULL for an empty file */
    int64_t bytes;
} file_map;

/* The map outlives `fd`. */
collate_status file_map_open(int fd, file_map *map, collate_error *error);
void file_map_close(file_map *map);

/* Makes `kept` stand for the file of `fresh`, while other threads go on using it. */
collate_status file_renew(int kept, int fresh, collate_error *error);

/* Changes when a file is written or replaced, or a folder's entries change. 0 if there is none.
 * An empty path stands for which folder is the current one. */
uint64_t file_stamp(const char *path);
/* To be freed, or NULL with errno. Symbolic links stay: they are how people keep a path while its
 * files move. */
char *file_absolute_path(const char *path);
/* Makes a folder, and those above it that are missing. */
collate_status file_make_folders(const char *folder, unsigned mode, collate_error *error);
