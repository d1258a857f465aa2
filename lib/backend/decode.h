/* The op that decodes FLAC frames of 16 bits. Only a device has it, and it runs before the other
 * ops of its job. It trusts its table, and nothing in the frames. */
#pragma once

#include <stdint.h>

enum { DECODE_FRAME_ROWS = 4096 };

/* Frames that follow each other. The pointers are the back end's. */
typedef struct {
    const char *bytes;     /* aligned and padded as a pad_row's source */
    const int64_t *starts; /* in `bytes`: of each frame, and then the end of the last */
    char *out;             /* for interleaved int16; aligned and padded likewise */
    int64_t rows;          /* not 0. Only the last frame has fewer than DECODE_FRAME_ROWS */
    int64_t frames_before; /* in the earlier runs */
    int32_t channels;
    int32_t is_damaged; /* the back end sets this in the host's stage, by the end of stage_wait */
} frame_run;

typedef struct {
    int64_t runs_at; /* where the frame_run table lies in the stage */
    int64_t run_count, frame_count;
} decode_call;
