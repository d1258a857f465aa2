/* A value that is a FLAC file of ours: one STREAMINFO block, then frames of one size. Its seek
 * points let a part be decoded from the blocks that hold it. */
#pragma once

#include <FLAC/format.h>

#include "codec/codec.h"

enum { FLAC_HEADER_BYTES = 42 };

extern const codec flac_codec;

/* The frames between the seek points around some rows. */
typedef struct {
    byte_range bytes;
    int64_t first_frame, end_frame;
} flac_span;

flac_span flac_span_of(const coded_rows *wanted);
collate_status flac_find_frames(const coded_rows *wanted, const char *stored, buffer *room,
                                frame_list *frames, collate_error *error);

/* The stored header lies in a block that a crop need not read, so it is made again. */
void flac_imply_header(const coded_rows *wanted, uint8_t header[FLAC_HEADER_BYTES]);
void flac_write_header(const FLAC__StreamMetadata_StreamInfo *info,
                       uint8_t header[FLAC_HEADER_BYTES]);
collate_status flac_encode(const flac_input *input, buffer *file, buffer *seek_points,
                           collate_error *error);
