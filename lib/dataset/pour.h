/* Moving a piece to memory that is not in the cache, and verifying it on the way. Hashing a KiB
 * while the last one is still being stored costs next to nothing; hashing a chunk first costs a
 * third of the speed. */
#pragma once

#include "dataset/reader.h"

enum { POUR_BYTES = 1024 };

typedef struct {
    /* `at` counts from the piece's start. */
    void (*take)(const void *context, int64_t at, const char *data, int64_t bytes);
    const void *context;
    /* Stretches end this far into the piece and every POUR_BYTES after that, so that they can be
     * made to fill whole cache lines. */
    int64_t lead;
} pour_sink;

/* After a failure, the sink may have had wrong bytes. */
collate_status pour(reader *reader, const piece *piece, const pour_sink *sink,
                    collate_error *error);
