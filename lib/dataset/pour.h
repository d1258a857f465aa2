/* Moving a piece to memory that is not in the cache, and verifying it on the way. */
#pragma once

#include "dataset/reader.h"

typedef struct {
    /* `at` counts from the piece's start. It should take steps of any `walk` as it copies; those
     * that it leaves are taken afterwards. */
    void (*take)(const void *context, int64_t at, const char *data, int64_t bytes,
                 checksum_walk *walk);
    const void *context;
} pour_sink;

/* After a failure, the sink may have had wrong bytes. */
collate_status pour(reader *reader, const piece *piece, const pour_sink *sink,
                    collate_error *error);
