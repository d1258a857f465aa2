/* Finding the frames of an MPEG audio file. mpg123's own search passes over damage in silence,
 * and its seeks go wrong in files that were joined. */
#pragma once

#include "base/buffer.h"
#include "codec/files/view.h"

enum { MPEG_LARGEST_FRAME = 3456 };

typedef struct {
    int rate, channels, layer, samples;
    int bytes, padding;
    int side_offset, data_offset; /* past the header; and past layer III's side information */
    bool needs_earlier;           /* some of its data lies in the frames before it */
} mpeg_frame;

/* What the Xing, Info or VBRI frame at the start of a file says. */
typedef struct {
    int64_t frames;     /* or 0 */
    int delay, padding; /* samples that the encoder and the decoder add at each end */
    bool is_exact;      /* otherwise the frame may have counted itself */
} mpeg_summary;

typedef struct {
    int64_t offset;
    int64_t owed; /* as in the index, before this frame */
} mpeg_place;

/* It starts as zeros. Free `places`. */
typedef struct {
    file_view *view;
    mpeg_frame first;
    mpeg_summary summary;
    int free_bytes; /* the size of frames that state no bit rate, or 0 */
    buffer places;  /* mpeg_place: of the frames from number `base` up to `count` */
    int64_t base, count;
    int64_t next; /* where to go on; past the end if all are found */
    int64_t owed; /* frames that the last summary still promises */
} mpeg_index;

/* COLLATE_END if the file does not start with frames. */
collate_status mpeg_index_open(mpeg_index *index, file_view *view, collate_error *error);
/* Finds the first `count` frames, or all that there are. */
collate_status mpeg_index_extend(mpeg_index *index, int64_t count, collate_error *error);
static inline mpeg_place mpeg_place_of(const mpeg_index *index, int64_t number) {
    return BUFFER_ITEMS(index->places, mpeg_place)[number - index->base];
}
/* False if there is no frame's header at `offset`. */
bool mpeg_frame_at(const mpeg_index *index, int64_t offset, mpeg_frame *frame);
