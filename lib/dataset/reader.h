/* Fetching and verifying stored values, a piece at a time. One reader serves one thread. */
#pragma once

#include "dataset/shard_files.h"

/* A piece is still in the L2 cache when it is verified and converted. */
#define READER_PIECE_BYTES (2 * FORMAT_BLOCK_BYTES)

typedef struct {
    const collate_dataset *dataset; /* NULL if every extent is in memory */
    bool verify;
    int64_t read_bytes;  /* from files */
    int64_t disk_blocks; /* that the thread had read, when last asked */
    char *scratch;
    shard_handle handle; /* of `shard` of `part`, the last one used, or -1 */
    const collate_dataset *part;
    int64_t shard;
    const struct cell *decoded_cell; /* of a foreign file: whose value `decoded` holds, or NULL */
    buffer decoded, spare;
} reader;

void reader_start(reader *reader, const collate_dataset *dataset);
void reader_stop(reader *reader);

/* The size of the piece at `offset`, of an extent that has `bytes`. */
static inline int64_t reader_piece(const extent *extent, int64_t offset, int64_t bytes) {
    int64_t to_boundary =
        READER_PIECE_BYTES - (extent->skipped_bytes + offset) % READER_PIECE_BYTES;
    return size_min(to_boundary, bytes - offset);
}

/* Points `*data` at one such piece, valid until the next call. With `into`, it goes there. */
collate_status reader_fetch(reader *reader, const extent *extent, int64_t offset, int64_t bytes,
                            char *into, const char **data, collate_error *error);
/* Fetches a whole value, of `bytes` as it is stored. */
collate_status reader_copy(reader *reader, const extent *extent, int64_t bytes, char *into,
                           collate_error *error);
/* Whether this thread has missed the page cache since the last call. */
bool reader_went_to_disk(reader *reader);
/* Starts to bring a value into the page cache, without waiting for it. */
void reader_read_ahead(reader *reader, const extent *extent, int64_t bytes);
/* Adds to a reader's message what the user can do about it. */
void reader_advise(const collate_dataset *dataset, bool could_skip, collate_error *error);
