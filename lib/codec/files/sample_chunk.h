/* Where a WAV, RF64, Wave64, AIFF, CAF, AU or SPHERE file has its samples. libsndfile reads what
 * is left of a cut-off file without a word, and believes a size that was never filled in. */
#pragma once

#include "codec/files/view.h"

typedef struct {
    int64_t offset, bytes; /* `offset` is 0 for a file of another kind */
    int64_t size_offset;   /* of the 4 bytes that state the size in a RIFF file, or 0 */
    int wave_codec, block_bytes, block_frames; /* from a WAV's "fmt " chunk, or 0 */
} sample_chunk;

/* Fails if the file and its header disagree. COLLATE_END for compressed SPHERE. */
collate_status sample_chunk_find(file_view *view, sample_chunk *chunk, collate_error *error);
