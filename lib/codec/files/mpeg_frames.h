/* Finding the frames of an MPEG audio file. mpg123's own search passes over damage in silence,
 * and its seeks go wrong in files that were joined. */
#pragma once

#include "base/buffer.h"
#include "codec/files/view.h"

typedef struct {
    int rate, channels, layer, samples;
    int bytes, padding;
    int data_offset;    /* past the header and layer III's side information */
    bool needs_earlier; /* some of its data lies in the frames before it */
} mpeg_frame;

/* What the Xing, Info or VBRI frame at the start of a file says. */
typedef struct {
    int64_t frames;     /* or 0 */
    int delay, padding; /* samples that the encoder and the decoder add at each end */
    bool is_exact;      /* otherwise the frame may have counted itself */
} mpeg_summary;

/* It starts as zeros. Free `offsets`. */
typedef struct {
    file_view *view;
    mpeg_frame first;
    mpeg_summary summary;
    int free_bytes; /* the size of frames that state no bit rate, or 0 */
    buffer offsets; /* int64_t: of the frames found so far */
    int64_t next;   /* where to go on; past the end if all are found */
    int64_t owed;   /* frames that the last summary still promises */
} mpeg_index;

/* COLLATE_END if the file does not start with frames. */
collate_status mpeg_index_open(mpeg_index *index, file_view *view, collate_error *error);
/* Finds the first `count` frames, or all that there are. */
collate_status mpeg_index_extend(mpeg_index *index, int64_t count, collate_error *error);
/* False if there is no frame's header at `offset`. */
bool mpeg_frame_at(const mpeg_index *index, int64_t offset, mpeg_frame *frame);
