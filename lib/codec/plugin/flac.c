#include "codec/plugin/flac.h"

#include <FLAC/stream_decoder.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/size.h"

/* ---- Finding frames -------------------------------------------------------------------------- */

static int64_t count_points(const coded_rows *wanted) {
    return size_ceil_div(wanted->stored_bytes, CHECKSUM_BLOCK_BYTES);
}

static int64_t position_of(const coded_rows *wanted, int64_t point) {
    if (point == count_points(wanted))
        return wanted->stored_bytes;
    return size_min(point * CHECKSUM_BLOCK_BYTES + wanted->seek_points[point].offset,
                    wanted->stored_bytes);
}

/* The last point that is not past the frame of this row. */
static int64_t point_before(const coded_rows *wanted, int64_t row) {
    int64_t low = 0, high = count_points(wanted);
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (wanted->seek_points[middle].frame <= row / FLAC_FRAME_ROWS)
            low = middle;
        else
            high = middle;
    }
    return low;
}

flac_span flac_span_of(const coded_rows *wanted) {
    int64_t first = point_before(wanted, wanted->first_row), low = position_of(wanted, first);
    int64_t end = point_before(wanted, wanted->first_row + wanted->rows - 1) + 1;
    return (flac_span){{low, size_max(position_of(wanted, end), low)},
                       wanted->seek_points[first].frame,
                       end < count_points(wanted) ? wanted->seek_points[end].frame
                                                  : size_ceil_div(wanted->length, FLAC_FRAME_ROWS)};
}

static byte_range find(const coded_rows *wanted) {
    return flac_span_of(wanted).bytes;
}

/* A frame's number, coded as UTF-8 codes a character. */
static size_t spell_number(uint32_t number, uint8_t spelled[6]) {
    size_t count = number < 0x80 ? 1 : 2;
    while (count > 1 && count < 6 && number >> (5 * count + 1))
        count++;
    for (size_t i = count - 1; i > 0; i--, number >>= 6)
        spelled[i] = 0x80 | (number & 0x3f);
    spelled[0] = (uint8_t)(count > 1 ? (0xff00U >> count) | number : number);
    return count;
}

/* Where a frame seems to begin, or else 0. `bytes` begin with an earlier one. Looking for its
 * header is far quicker than decoding the frames before it. */
static int64_t guess_position(const uint8_t *bytes, int64_t count, uint32_t frame) {
    enum { SHARED = 3, NUMBER_AT = 4 }; /* all but the last frame begin with the same 3 bytes */
    uint8_t number[6];
    size_t length = spell_number(frame, number);
    const uint8_t *end = bytes + count - size_min(NUMBER_AT + (int64_t)length, count);
    for (const uint8_t *at = bytes; at < end && (at = memchr(at, 0xff, (size_t)(end - at))); at++)
        if (memcmp(at, bytes, SHARED) == 0 && memcmp(at + NUMBER_AT, number, length) == 0)
            return at - bytes;
    return 0;
}

/* ---- Decoding them --------------------------------------------------------------------------- */

typedef struct {
    FLAC__StreamDecoder *decoder; /* making one takes as long as decoding a frame */
    buffer bytes;                 /* a header, then the frames */
    int64_t fed, frames_at;
    const coded_rows *wanted;
    char *into;
    int64_t done; /* rows */
    bool failed;
} decoding;

static FLAC__StreamDecoderReadStatus feed(const FLAC__StreamDecoder *decoder, FLAC__byte into[],
                                          size_t *bytes, void *context) {
    (void)decoder;
    decoding *self = context;
    if (self->fed == FLAC_HEADER_BYTES)
        self->fed = self->frames_at;
    int64_t end = self->fed < FLAC_HEADER_BYTES ? FLAC_HEADER_BYTES : self->bytes.size;
    *bytes = self->failed ? 0 : (size_t)size_min((int64_t)*bytes, end - self->fed);
    memcpy(into, self->bytes.data + self->fed, *bytes);
    self->fed += (int64_t)*bytes;
    return *bytes ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                  : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static uint32_t bits_of(const coded_rows *wanted) {
    return wanted->form->dtype == COLLATE_INT16 ? 16 : 24;
}

/* Inlined for one channel, where it is vectorised. */
static inline void store(const decoding *self, const FLAC__int32 *from, int64_t count,
                         int64_t channel, int64_t width) {
    int64_t at = self->done * width + channel;
    if (self->wanted->form->dtype == COLLATE_INT16)
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)(void *)self->into)[at + i * width] = (int16_t)from[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)(void *)self->into)[at + i * width] = (float)from[i] / (1 << 23);
}

static FLAC__StreamDecoderWriteStatus take_frame(const FLAC__StreamDecoder *decoder,
                                                 const FLAC__Frame *frame,
                                                 const FLAC__int32 *const channels[],
                                                 void *context) {
    (void)decoder;
    decoding *self = context;
    const coded_rows *wanted = self->wanted;
    const FLAC__FrameHeader *header = &frame->header;
    int64_t skipped = wanted->first_row + self->done - (int64_t)header->number.sample_number;
    self->failed |= skipped < 0 || header->channels != wanted->width ||
                    header->bits_per_sample != bits_of(wanted);
    if (self->failed)
        return FLAC__STREAM_DECODER_WRITE_STATUS_ABORT;
    int64_t count = size_min(header->blocksize - skipped, wanted->rows - self->done);
    if (count <= 0)
        return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
    if (wanted->width == 1)
        store(self, channels[0] + skipped, count, 0, 1);
    for (int64_t i = 0; wanted->width > 1 && i < wanted->width; i++)
        store(self, channels[i] + skipped, count, i, wanted->width);
    self->done += count;
    return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
}

static void take_error(const FLAC__StreamDecoder *decoder, FLAC__StreamDecoderErrorStatus status,
                       void *context) {
    (void)decoder, (void)status;
    ((decoding *)context)->failed = true;
}

static void free_decoding(void *data) {
    decoding *self = data;
    if (self->decoder)
        FLAC__stream_decoder_delete(self->decoder);
    buffer_free(&self->bytes);
    free(self);
}

static collate_status start(codec_state *state, collate_error *error) {
    decoding *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->decoder = FLAC__stream_decoder_new();
    if (!self->decoder || FLAC__stream_decoder_init_stream(
                              self->decoder, feed, NULL, NULL, NULL, NULL, take_frame, NULL,
                              take_error, self) != FLAC__STREAM_DECODER_INIT_STATUS_OK) {
        free_decoding(self);
        return FAIL_MEMORY(error);
    }
    *state = (codec_state){self, free_decoding};
    return COLLATE_OK;
}

static bool decode_from(decoding *self, int64_t position) {
    self->frames_at = FLAC_HEADER_BYTES + position;
    self->fed = self->done = 0;
    self->failed = !FLAC__stream_decoder_reset(self->decoder);
    while (!self->failed && self->done < self->wanted->rows)
        if (!FLAC__stream_decoder_process_single(self->decoder) ||
            FLAC__stream_decoder_get_state(self->decoder) == FLAC__STREAM_DECODER_END_OF_STREAM)
            break;
    return !self->failed && self->done == self->wanted->rows;
}

void flac_imply_header(const coded_rows *wanted, uint8_t header[FLAC_HEADER_BYTES]) {
    FLAC__StreamMetadata_StreamInfo info = {.sample_rate = (uint32_t)wanted->form->sample_rate,
                                            .channels = (uint32_t)wanted->width,
                                            .bits_per_sample = bits_of(wanted)};
    flac_write_header(&info, header);
}

static collate_status load(decoding *self, const byte_source *stored, collate_error *error) {
    const coded_rows *wanted = self->wanted;
    byte_range range = find(wanted);
    self->bytes.size = 0;
    TRY(buffer_reserve(&self->bytes, FLAC_HEADER_BYTES + range.high - range.low, error));
    self->bytes.size = FLAC_HEADER_BYTES + range.high - range.low;
    flac_imply_header(wanted, (uint8_t *)self->bytes.data);
    return stored->read_at(stored->context, range.low, range.high - range.low,
                           self->bytes.data + FLAC_HEADER_BYTES, error);
}

static collate_status decode(const coded_rows *wanted, const byte_source *stored, char *into,
                             codec_state *state, collate_error *error) {
    if (!state->data)
        TRY(start(state, error));
    decoding *self = state->data;
    self->wanted = wanted;
    self->into = into;
    TRY(load(self, stored, error));
    int64_t guess = guess_position((const uint8_t *)self->bytes.data + FLAC_HEADER_BYTES,
                                   self->bytes.size - FLAC_HEADER_BYTES,
                                   (uint32_t)(wanted->first_row / FLAC_FRAME_ROWS));
    if (decode_from(self, guess) || (guess > 0 && decode_from(self, 0)))
        return COLLATE_OK;
    if (FLAC__stream_decoder_get_state(self->decoder) ==
        FLAC__STREAM_DECODER_MEMORY_ALLOCATION_ERROR)
        return FAIL_MEMORY(error);
    return FAIL(error, COLLATE_ERROR_DATA, FLAC_DAMAGE);
}

const codec flac_codec = {
    .name = "flac", .find = find, .decode = decode, .find_frames = flac_find_frames};
