/* Recordings that several records are cut from. Each is gone through once, whatever the order of
 * the records: to mark where each can be decoded from, or, in a format that cannot be entered in
 * the middle, to put their samples into a scratch file. */
#pragma once

#include "convert/audio_stream.h"

/* The frames that a source asks for. */
typedef struct {
    int64_t first, count; /* SIZE_HUGE for all */
    int64_t reach;        /* a little more than `count`, to see whether the file ends there */
} frame_range;

collate_status frame_range_of(const audio_source *source, int rate, frame_range *range,
                              collate_error *error);

typedef struct segments segments;

/* Finds the shared recordings among those of the conversion's items, and sets `segment` in their
 * sources. Close it after a failure too. */
collate_status segments_open(conversion *conversion, int64_t first, int64_t end,
                             segments **segments, collate_error *error);
/* Makes the work in hand fail soon. Any thread may call it. */
void segments_cancel(segments *segments);
void segments_close(segments *segments);

typedef struct {
    seek_mark mark;
    bool is_decoded; /* so that the rest is set, and the file need not be opened */
    bool by_ffmpeg;
    audio_info info;
    int64_t file_bytes, frames;
} segment_start;

/* Waits until the recording has been gone through, or does that. Once for each record. If the
 * samples are decoded already, it appends them. */
collate_status segment_take(struct segment *segment, segment_start *start, buffer *samples,
                            collate_error *error);
