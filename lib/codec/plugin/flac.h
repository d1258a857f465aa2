/* A value that is a FLAC file of ours: one STREAMINFO block, then frames of one size. Its seek
 * points let a part be decoded from the blocks that hold it. */
#pragma once

#include <FLAC/format.h>

#include "codec/codec.h"

enum { FLAC_FRAME_ROWS = 4096, FLAC_HEADER_BYTES = 42 };

extern const codec flac_codec;

void flac_write_header(const FLAC__StreamMetadata_StreamInfo *info,
                       uint8_t header[FLAC_HEADER_BYTES]);
collate_status flac_encode(const flac_input *input, buffer *file, buffer *seek_points,
                           collate_error *error);
