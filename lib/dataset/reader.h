/* Fetching, verifying and decoding pieces, a chunk at a time. One reader serves one thread. */
#pragma once

#include <stdatomic.h>

#include "base/checksum.h"
#include "dataset/dataset.h"

/* A chunk is still in the L2 cache when it is verified and converted. */
enum { READER_CHUNK_BYTES = 2 * CHECKSUM_BLOCK_BYTES };

typedef struct {
    bool verify;
    checksum_walk *debt;             /* that takes the blocks of the fetch in hand, or NULL */
    const atomic_bool *is_cancelled; /* as for cancel_check */
    atomic_bool is_waiting;          /* for the storage, as far as another thread can tell */
    int64_t read_bytes;              /* from files */
    int64_t disk_blocks;             /* that the thread had read, when last asked */
    char *scratch;

    const source *source; /* whose file was used last, or NULL */
    int64_t file;
    io_file opened;
    bool is_shared;

    hold hold; /* of the remote piece that is being read. Its shelf is the owner's to set */
    int64_t remote_end; /* of that piece's stored bytes; 0 if only its decoder can tell */

    piece fetched; /* what `whole` holds, if it has a source */
    buffer whole, spare;
    codec_state codec;
} reader;

/* With no dataset, it verifies whatever has checksums. */
void reader_start(reader *reader, const collate_dataset *dataset, const atomic_bool *is_cancelled);
void reader_stop(reader *reader);

/* Points `*data` at the piece's next chunk from `offset` on, valid until the next call. With
 * `into`, it goes there. `*bytes` is set even after a failure. */
collate_status reader_fetch(reader *reader, const piece *piece, int64_t offset, char *into,
                            const char **data, int64_t *bytes, collate_error *error);
/* The same, but it may leave the chunk's blocks for the caller to verify. `debt` is a walk over
 * those, or else over nothing. */
collate_status reader_fetch_on_credit(reader *reader, const piece *piece, int64_t offset,
                                      const char **data, int64_t *bytes, checksum_walk *debt,
                                      collate_error *error);
collate_status reader_refuse_mismatch(const location *value, collate_error *error);
collate_status reader_copy(reader *reader, const piece *piece, char *into, collate_error *error);
/* The verified frames that hold a piece, valid until the next call. It must have rows, and a codec
 * with find_frames. */
collate_status reader_find_frames(reader *reader, const piece *piece, frame_list *frames,
                                  collate_error *error);
/* The stored bytes that reading a piece begins with, from its location's offset on. They are all
 * that it needs, except in a long audio file, where they are none. */
byte_range reader_range(const piece *piece, bool verify);
/* Checks a value's stored bytes against their checksums, without decoding them. */
collate_status reader_check(reader *reader, const location *value, collate_error *error);
/* Whether this thread has missed the page cache since the last call. */
bool reader_went_to_disk(reader *reader);
/* Starts to bring a piece into the page cache, without waiting for it. */
void reader_read_ahead(reader *reader, const piece *piece);
/* Starts to bring a piece's checksums into the processor's cache, and its first bytes if they are
 * mapped. */
void reader_prefetch(reader *reader, const piece *piece);
/* Adds the bytes of a remote piece to a hold. Failures are left for the read itself to meet. */
void reader_hold(hold *hold, const piece *piece);
/* Puts the file, the record and the field before a message. */
void reader_name_value(const location *value, collate_error *error);
/* Adds to a reader's message what the user can do about it. */
void reader_advise(const collate_dataset *dataset, bool could_skip, collate_error *error);
