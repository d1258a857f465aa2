/* Where each frame begins, for a decoder that takes them all at once.
 *
 * FLAC does not store a frame's size, but the seek points say which frames some bytes hold. If just
 * those headers are seen there, in order, they are the true ones. Samples can pass for a header,
 * and in that rare case libFLAC decodes its way from one frame to the next. */
#include <FLAC/stream_decoder.h>
#include <string.h>

#include "base/size.h"
#include "codec/plugin/flac.h"

enum { SHORTEST_HEADER = 6, STRETCH = 256 };

/* ---- By their headers ------------------------------------------------------------------------ */

static uint8_t crc8(const uint8_t *bytes, int64_t count) {
    unsigned crc = 0;
    for (int64_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        /* Times x^8, which is x^2 + x + 1; and once more for the two bits that this pushes out. */
        crc ^= crc << 1 ^ crc << 2;
        unsigned over = crc >> 8;
        crc = (crc ^ over ^ over << 1 ^ over << 2) & 0xff;
    }
    return (uint8_t)crc;
}

/* The number of the frame whose header is at `at`, or -1. All share the rate and depth of `first`.
 */
static int64_t read_number(const uint8_t *at, const uint8_t *end, const uint8_t *first) {
    if (end - at < SHORTEST_HEADER || at[1] != 0xf8 || (at[2] ^ first[2]) & 15 ||
        (at[3] ^ first[3]) & 15)
        return -1;
    int ones = 0, rows_code = at[2] >> 4, rate = at[2] & 15;
    while (at[4] << ones & 0x80)
        ones++;
    int64_t size = SHORTEST_HEADER + size_max(ones - 1, 0);
    if (rows_code == 6 || rows_code == 7)
        size += rows_code - 5;
    if (rate >= 12)
        size += rate == 12 ? 1 : 2;
    if (ones == 1 || ones > 6 || end - at < size || crc8(at, size) != 0)
        return -1;
    int64_t number = at[4] & 0x7f >> ones;
    for (int i = 1; i < ones; i++) {
        if (at[4 + i] >> 6 != 2)
            return -1;
        number = number << 6 | (at[4 + i] & 0x3f);
    }
    return number;
}

/* It has no early exit, so that it is vectorised. */
static bool has_sync_code(const uint8_t stretch[STRETCH + 1]) {
    uint8_t found = 0;
    for (int i = 0; i < STRETCH; i++)
        found |= (uint8_t)(-(stretch[i] == 0xff) & -(stretch[i + 1] == 0xf8));
    return found;
}

/* Fills in a start for each frame of the span. False if the headers leave any doubt. */
static bool find_headers(const flac_span *span, const uint8_t *bytes, int64_t *starts) {
    const uint8_t *end = bytes + (span->bytes.high - span->bytes.low);
    int64_t next = span->first_frame;
    for (const uint8_t *at = bytes, *stop; at < end; at = stop) {
        stop = at + size_min(STRETCH, end - at);
        if (stop < end && !has_sync_code(at))
            continue;
        for (; (at = memchr(at, 0xff, (size_t)(stop - at))); at++) {
            int64_t number = read_number(at, end, bytes);
            if (number < span->first_frame || number >= span->end_frame)
                continue;
            if (number != next)
                return false;
            starts[next++ - span->first_frame] = at - bytes;
        }
    }
    starts[next - span->first_frame] = end - bytes;
    return next == span->end_frame && starts[0] == 0;
}

/* ---- By decoding them ------------------------------------------------------------------------ */

typedef struct {
    uint8_t header[FLAC_HEADER_BYTES];
    const uint8_t *frames;
    int64_t fed, size; /* both count the header */
    int64_t next_frame;
    bool failed;
} walk;

static FLAC__StreamDecoderReadStatus feed(const FLAC__StreamDecoder *decoder, FLAC__byte into[],
                                          size_t *bytes, void *context) {
    (void)decoder;
    walk *self = context;
    bool in_header = self->fed < FLAC_HEADER_BYTES;
    int64_t left = (in_header ? FLAC_HEADER_BYTES : self->size) - self->fed;
    *bytes = self->failed ? 0 : (size_t)size_min((int64_t)*bytes, left);
    memcpy(into,
           in_header ? self->header + self->fed : self->frames + (self->fed - FLAC_HEADER_BYTES),
           *bytes);
    self->fed += (int64_t)*bytes;
    return *bytes ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                  : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static FLAC__StreamDecoderTellStatus tell(const FLAC__StreamDecoder *decoder,
                                          FLAC__uint64 *position, void *context) {
    (void)decoder;
    *position = (FLAC__uint64)((const walk *)context)->fed;
    return FLAC__STREAM_DECODER_TELL_STATUS_OK;
}

static FLAC__StreamDecoderWriteStatus pass_frame(const FLAC__StreamDecoder *decoder,
                                                 const FLAC__Frame *frame,
                                                 const FLAC__int32 *const channels[],
                                                 void *context) {
    (void)decoder, (void)channels;
    walk *self = context;
    self->failed |=
        (int64_t)frame->header.number.sample_number != self->next_frame++ * FLAC_FRAME_ROWS;
    return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
}

static void take_error(const FLAC__StreamDecoder *decoder, FLAC__StreamDecoderErrorStatus status,
                       void *context) {
    (void)decoder, (void)status;
    ((walk *)context)->failed = true;
}

static collate_status run_walk(FLAC__StreamDecoder *decoder, walk *self, int64_t count,
                               int64_t *starts, collate_error *error) {
    if (FLAC__stream_decoder_init_stream(decoder, feed, NULL, tell, NULL, NULL, pass_frame, NULL,
                                         take_error, self) != FLAC__STREAM_DECODER_INIT_STATUS_OK)
        return FAIL_MEMORY(error);
    /* The first step takes the header. */
    for (int64_t i = 0, first = self->next_frame; i <= count && !self->failed; i++) {
        FLAC__uint64 position = 0;
        if (!FLAC__stream_decoder_process_single(decoder) || self->next_frame != first + i ||
            !FLAC__stream_decoder_get_decode_position(decoder, &position))
            self->failed = true;
        starts[i] = (int64_t)position - FLAC_HEADER_BYTES;
    }
    if (FLAC__stream_decoder_get_state(decoder) == FLAC__STREAM_DECODER_MEMORY_ALLOCATION_ERROR)
        return FAIL_MEMORY(error);
    return self->failed ? FAIL(error, COLLATE_ERROR_DATA, FLAC_DAMAGE) : COLLATE_OK;
}

/* Fills in the starts of the span's first `count` frames, and their end. */
static collate_status walk_frames(const coded_rows *wanted, const flac_span *span,
                                  const uint8_t *bytes, int64_t count, int64_t *starts,
                                  collate_error *error) {
    walk self = {.frames = bytes,
                 .size = FLAC_HEADER_BYTES + span->bytes.high - span->bytes.low,
                 .next_frame = span->first_frame};
    flac_imply_header(wanted, self.header);
    FLAC__StreamDecoder *decoder = FLAC__stream_decoder_new();
    if (!decoder)
        return FAIL_MEMORY(error);
    collate_status status = run_walk(decoder, &self, count, starts, error);
    FLAC__stream_decoder_delete(decoder);
    return status;
}

/* ---- Either ---------------------------------------------------------------------------------- */

collate_status flac_find_frames(const coded_rows *wanted, const char *stored, buffer *room,
                                frame_list *frames, collate_error *error) {
    flac_span span = flac_span_of(wanted);
    int64_t first = wanted->first_row / FLAC_FRAME_ROWS;
    int64_t end = size_ceil_div(wanted->first_row + wanted->rows, FLAC_FRAME_ROWS);
    int64_t in_span = span.end_frame - span.first_frame;
    if (first < span.first_frame || end > span.end_frame ||
        in_span > (span.bytes.high - span.bytes.low) / SHORTEST_HEADER)
        return FAIL(error, COLLATE_ERROR_DATA, FLAC_DAMAGE);
    room->size = 0;
    TRY(buffer_reserve(room, (in_span + 1) * (int64_t)sizeof(int64_t), error));
    int64_t *starts = BUFFER_ITEMS(*room, int64_t);
    const uint8_t *bytes = (const uint8_t *)stored;
    if (!find_headers(&span, bytes, starts))
        TRY(walk_frames(wanted, &span, bytes, end - span.first_frame, starts, error));
    starts += first - span.first_frame;
    *frames = (frame_list){stored + starts[0], starts, end - first};
    for (int64_t i = frames->count; i >= 0; i--)
        starts[i] -= starts[0];
    return COLLATE_OK;
}
