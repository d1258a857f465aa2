/* Finding FLAC frames for a GPU: whatever the bytes, the starts must rise and stay within them.
 * The first three bytes say how many frames there are, and which are wanted. */
#include <stdlib.h>

#include "codec/plugin/flac.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4)
        return 0;
    int64_t count = 1 + data[0] % 8, first = data[1] % count;
    const char *stored = (const char *)data + 3;
    coded_rows wanted = {.form = &(value_form){&flac_codec, COLLATE_INT16, .sample_rate = 8000},
                         .stored_bytes = (int64_t)size - 3,
                         .seek_points = &(seek_point){0, 0},
                         .width = 1,
                         .first_row = first * FLAC_FRAME_ROWS,
                         .rows = (1 + data[2] % (count - first)) * FLAC_FRAME_ROWS,
                         .length = count * FLAC_FRAME_ROWS};
    buffer room = {0};
    frame_list frames;
    if (flac_find_frames(&wanted, stored, &room, &frames, NULL) == COLLATE_OK) {
        for (int64_t i = 0; i < frames.count; i++)
            if (frames.starts[i] >= frames.starts[i + 1])
                abort();
        if (frames.count * FLAC_FRAME_ROWS != wanted.rows || frames.bytes < stored ||
            frames.bytes - stored + frames.starts[frames.count] > wanted.stored_bytes)
            abort();
    }
    buffer_free(&room);
    return 0;
}
