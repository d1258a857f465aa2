#include <FLAC/stream_encoder.h>
#include <string.h>

#include "base/checksum.h"
#include "base/size.h"
#include "codec/plugin/flac.h"

enum { LEVEL = 5, ROWS_AT_ONCE = 1 << 20 };

static uint8_t *put_big_endian(uint8_t *at, uint64_t value, int bytes) {
    while (bytes-- > 0)
        *at++ = (uint8_t)(value >> 8 * bytes);
    return at;
}

/* RFC 9639, section 8.2. */
void flac_write_header(const FLAC__StreamMetadata_StreamInfo *info,
                       uint8_t header[FLAC_HEADER_BYTES]) {
    static const uint8_t start[] = {'f', 'L', 'a', 'C', 0x80, 0, 0, 34};
    uint8_t *at = mempcpy(header, start, sizeof start);
    at = put_big_endian(put_big_endian(at, FLAC_FRAME_ROWS, 2), FLAC_FRAME_ROWS, 2);
    at = put_big_endian(put_big_endian(at, info->min_framesize, 3), info->max_framesize, 3);
    at = put_big_endian(at,
                        (uint64_t)info->sample_rate << 44 | (uint64_t)(info->channels - 1) << 41 |
                            (uint64_t)(info->bits_per_sample - 1) << 36 | info->total_samples,
                        8);
    memcpy(at, info->md5sum, sizeof info->md5sum);
}

typedef struct {
    buffer *file, *seek_points;
} encoding;

/* For each block that has begun and has no point yet, the frame that comes next. */
static collate_status add_points(const encoding *self, uint32_t frame, int64_t end) {
    for (int64_t start;
         (start = BUFFER_COUNT(*self->seek_points, seek_point) * CHECKSUM_BLOCK_BYTES) < end;) {
        seek_point point = {frame, (uint32_t)(self->file->size - start)};
        TRY(buffer_append(self->seek_points, &point, sizeof point, NULL));
    }
    return COLLATE_OK;
}

/* The library's own metadata is left out, since it names the library's version. */
static FLAC__StreamEncoderWriteStatus take_bytes(const FLAC__StreamEncoder *encoder,
                                                 const FLAC__byte bytes[], size_t count,
                                                 uint32_t rows, uint32_t frame, void *context) {
    (void)encoder;
    const encoding *self = context;
    if (rows > 0 && (add_points(self, frame, self->file->size + 1) != COLLATE_OK ||
                     buffer_append(self->file, bytes, (int64_t)count, NULL) != COLLATE_OK))
        return FLAC__STREAM_ENCODER_WRITE_STATUS_FATAL_ERROR;
    return FLAC__STREAM_ENCODER_WRITE_STATUS_OK;
}

static void take_info(const FLAC__StreamEncoder *encoder, const FLAC__StreamMetadata *metadata,
                      void *context) {
    (void)encoder;
    const encoding *self = context;
    flac_write_header(&metadata->data.stream_info, (uint8_t *)self->file->data);
}

static bool run(FLAC__StreamEncoder *encoder, const flac_input *input, encoding *self) {
    FLAC__stream_encoder_set_channels(encoder, (uint32_t)input->channels);
    FLAC__stream_encoder_set_bits_per_sample(encoder, (uint32_t)input->bits);
    FLAC__stream_encoder_set_sample_rate(encoder, (uint32_t)input->rate);
    FLAC__stream_encoder_set_streamable_subset(encoder, false); /* which has only some rates */
    FLAC__stream_encoder_set_compression_level(encoder, LEVEL);
    FLAC__stream_encoder_set_blocksize(encoder, FLAC_FRAME_ROWS);
    bool done = FLAC__stream_encoder_init_stream(encoder, take_bytes, NULL, NULL, take_info,
                                                 self) == FLAC__STREAM_ENCODER_INIT_STATUS_OK;
    for (int64_t at = 0; done && at < input->rows; at += ROWS_AT_ONCE)
        done = FLAC__stream_encoder_process_interleaved(
            encoder, input->samples + at * input->channels,
            (uint32_t)size_min(ROWS_AT_ONCE, input->rows - at));
    return done && FLAC__stream_encoder_finish(encoder);
}

collate_status flac_encode(const flac_input *input, buffer *file, buffer *seek_points,
                           collate_error *error) {
    TRY(buffer_append(file, (char[FLAC_HEADER_BYTES]){0}, FLAC_HEADER_BYTES, error));
    encoding self = {file, seek_points};
    FLAC__StreamEncoder *encoder = FLAC__stream_encoder_new();
    if (!encoder)
        return FAIL_MEMORY(error);
    bool done = run(encoder, input, &self);
    FLAC__stream_encoder_delete(encoder);
    uint32_t frames = (uint32_t)size_ceil_div(input->rows, FLAC_FRAME_ROWS);
    /* The input is within the format's limits, so nothing else can fail. */
    return done && add_points(&self, frames, file->size) == COLLATE_OK ? COLLATE_OK
                                                                       : FAIL_MEMORY(error);
}
