/* Getting bytes out of an open file. Messages leave the file's name to the caller. */
#pragma once

#include "base/file.h"

typedef struct io_file io_file;

/* Any thread may call these. */
typedef struct {
    bool lends; /* its bytes are in memory already, so `into` may be NULL */
    /* Points `*data` at the bytes, which go to `into` if that is given. */
    collate_status (*read_at)(const io_file *file, int64_t offset, int64_t bytes, char *into,
                              const char **data, collate_error *error);
    /* Says that they will be read soon, without waiting. The read reports any failure. */
    void (*hint)(const io_file *file, int64_t offset, int64_t bytes);
    void (*close)(io_file *file);
} io_type;

struct io_file {
    const io_type *type;
    int fd;
    file_map map;
};

/* Closing the result closes `fd`. */
io_file io_local_file(int fd);
/* Turns such a file into a map of it, unless that fails. The caller then has to close `fd`. */
bool io_local_map(io_file *file);
