#include "backend/flac_frames.h"

#include <FLAC/stream_decoder.h>
#include <FLAC/stream_encoder.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"

enum { FRAME_ROWS = 4096, RATE = 16000 };

void frames_free(test_frames *frames) {
    buffer_free(&frames->bytes);
    buffer_free(&frames->starts);
}

static int draw_within(int size) {
    return (int)draw_below(2 * size + 1) - size;
}

int16_t *make_signal(int64_t rows, int channels) {
    static int turn;
    int16_t *samples = malloc((size_t)(rows * channels + 1) * sizeof *samples);
    cr_assert(samples);
    for (int64_t row = 0; row < rows; row++) {
        turn += row % FRAME_ROWS == 0;
        double t = (double)row;
        int tone = (int)(6000 * sin(t * 0.07) + 4000 * sin(t * 0.31) + 2500 * sin(t * 1.1));
        int shared = tone + draw_within(300);
        for (int c = 0; c < channels; c++) {
            int spread = draw_within(60);
            const int kinds[] = {shared + (c ? spread : 0),
                                 c ? shared : shared + spread,
                                 shared + (c ? 400 : -400) * (int)(row % 3) + spread,
                                 0,
                                 INT16_MIN + c,
                                 draw_within(INT16_MAX),
                                 (tone + spread) / 32 * 32,
                                 (c ? -8 : 8) * tone,
                                 (int)(row % FRAME_ROWS) * (c + 1) - 9000};
            samples[row * channels + c] =
                (int16_t)fmax(fmin(kinds[turn % 9], INT16_MAX), INT16_MIN);
        }
    }
    return samples;
}

static void end_frame(test_frames *frames) {
    OK(buffer_append_int64(&frames->starts, frames->bytes.size, &error));
}

/* ---- libFLAC's encoder ----------------------------------------------------------------------- */

static FLAC__StreamEncoderWriteStatus keep_frame(const FLAC__StreamEncoder *encoder,
                                                 const FLAC__byte bytes[], size_t count,
                                                 uint32_t rows, uint32_t number, void *frames) {
    (void)encoder, (void)number;
    if (rows > 0) {
        OK(buffer_append(&((test_frames *)frames)->bytes, bytes, (int64_t)count, &error));
        end_frame(frames);
    }
    return FLAC__STREAM_ENCODER_WRITE_STATUS_OK;
}

test_frames encode_with_libflac(const int16_t *samples, int64_t rows, int channels, int level) {
    test_frames frames = {.rows = rows, .channels = channels};
    int32_t *wide = malloc((size_t)(rows * channels) * sizeof *wide);
    FLAC__StreamEncoder *encoder = FLAC__stream_encoder_new();
    cr_assert(wide && encoder);
    for (int64_t i = 0; i < rows * channels; i++)
        wide[i] = samples[i];
    end_frame(&frames);
    FLAC__stream_encoder_set_channels(encoder, channels);
    FLAC__stream_encoder_set_bits_per_sample(encoder, 16);
    FLAC__stream_encoder_set_sample_rate(encoder, RATE);
    FLAC__stream_encoder_set_compression_level(encoder, level);
    FLAC__stream_encoder_set_blocksize(encoder, FRAME_ROWS);
    cr_assert_eq(FLAC__stream_encoder_init_stream(encoder, keep_frame, NULL, NULL, NULL, &frames),
                 FLAC__STREAM_ENCODER_INIT_STATUS_OK);
    cr_assert(FLAC__stream_encoder_process_interleaved(encoder, wide, rows) &&
              FLAC__stream_encoder_finish(encoder));
    FLAC__stream_encoder_delete(encoder);
    free(wide);
    return frames;
}

/* ---- The random encoder ---------------------------------------------------------------------- */

typedef struct {
    uint8_t bytes[1 << 20];
    int64_t bits;
} bit_writer;

static bit_writer written;

static void put(uint64_t value, int count) {
    for (; count-- > 0; written.bits++) {
        uint8_t *byte = &written.bytes[written.bits / 8];
        *byte = (uint8_t)(*byte << 1 | (count < 64 && value >> count & 1));
    }
}

static unsigned crc(const uint8_t *bytes, int64_t count, int width, unsigned polynomial) {
    unsigned sum = 0;
    for (int64_t bit = 0; bit < 8 * count; bit++)
        sum = sum << 1 ^ ((sum >> (width - 1) ^ bytes[bit / 8] >> (7 - bit % 8)) & 1) * polynomial;
    return sum & ((1U << width) - 1);
}

uint8_t frame_crc8(const void *bytes, int64_t count) {
    return (uint8_t)crc(bytes, count, 8, 0x07);
}

void mend_crc16(char *frame, int64_t count) {
    unsigned sum = crc((const uint8_t *)frame, count - 2, 16, 0x8005);
    frame[count - 2] = (char)(sum >> 8);
    frame[count - 1] = (char)sum;
}

static uint64_t fold(int64_t value) {
    return value < 0 ? (uint64_t)(-2 * value - 1) : (uint64_t)(2 * value);
}

static void put_partition(const int64_t *residual, int count, int parameter_bits) {
    int width = 0, escape = (1 << parameter_bits) - 1;
    for (int i = 0; i < count; i++)
        while (fold(residual[i]) >> width != 0)
            width++;
    int low_bits = (int)size_max(width - (int)draw_below(8), 0); /* so runs of up to 127 zeros */
    if (low_bits >= escape || draw_below(4) == 0) {
        width = (int)size_min(width + draw_below(2), 31);
        put(escape, parameter_bits);
        put(width, 5);
        for (int i = 0; i < count; i++)
            put(residual[i], width);
        return;
    }
    put(low_bits, parameter_bits);
    for (int i = 0; i < count; i++) {
        put(1, (int)(fold(residual[i]) >> low_bits) + 1);
        put(fold(residual[i]), low_bits);
    }
}

static void put_residual(const int64_t *residual, int rows, int order) {
    int method = (int)draw_below(2), halvings = (int)draw_below(13);
    while (halvings > 0 && (rows % (1 << halvings) != 0 || rows >> halvings <= order))
        halvings--;
    put(method, 2);
    put(halvings, 4);
    for (int at = order, end = rows >> halvings; at < rows; at = end, end += rows >> halvings)
        put_partition(residual + at, end - at, 4 + method);
}

/* False if the residual would need more than 31 bits. */
static bool predict(const int32_t *samples, int rows, const int *weights, int order, int shift,
                    int64_t *residual) {
    for (int i = order; i < rows; i++) {
        int64_t sum = 0;
        for (int j = 0; j < order; j++)
            sum += (int64_t)weights[j] * samples[i - 1 - j];
        residual[i] = samples[i] - (sum >> shift);
        if (fold(residual[i]) >> 31 != 0)
            return false;
    }
    return true;
}

static void put_kind(int kind, int wasted, const int32_t *samples, int count, int bits) {
    put(kind, 7);
    put(wasted > 0, 1);
    put(1, wasted);
    for (int i = 0; i < count; i++)
        put(samples[i], bits - wasted);
}

static void put_predicted(const int32_t *samples, int rows, int bits, int wasted) {
    static const int fixed[5][4] = {{0}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}};
    static int64_t residual[FRAME_ROWS];
    int order = (int)size_min(draw_below(5), rows - 1);
    if (rows == 1 || draw_below(3) == 0) {
        predict(samples, rows, fixed[order], order, 0, residual);
        put_kind(8 + order, wasted, samples, order, bits);
    } else {
        int weights[32], precision, shift;
        order = (int)size_min(1 + draw_below(32), rows - 1);
        do {
            precision = 1 + (int)draw_below(15);
            shift = (int)draw_below(16);
            for (int j = 0; j < order; j++)
                weights[j] = (int)draw_below(1 << precision) - (1 << (precision - 1));
        } while (!predict(samples, rows, weights, order, shift, residual));
        put_kind(31 + order, wasted, samples, order, bits);
        put(precision - 1, 4);
        put(shift, 5);
        for (int j = 0; j < order; j++)
            put(weights[j], precision);
    }
    put_residual(residual, rows, order);
}

static void put_subframe(int32_t *samples, int rows, int bits) {
    bool is_constant = true;
    int wasted = draw_below(4) ? bits - 1 : 0;
    for (int i = 0; i < rows; i++) {
        is_constant &= samples[i] == samples[0];
        while (samples[i] % (1 << wasted) != 0)
            wasted--;
    }
    for (int i = 0; i < rows; i++)
        samples[i] >>= wasted;
    if (is_constant && draw_below(2))
        put_kind(0, wasted, samples, 1, bits);
    else if (draw_below(6) == 0)
        put_kind(1, wasted, samples, rows, bits);
    else
        put_predicted(samples, rows, bits, wasted);
}

static void put_header(int rows, int coding) {
    static const int coded_rows[] = {0, 192, 576, 1152, 2304, 4608, 0,
                                     0, 256, 512, 1024, 2048, 4096};
    static const struct {
        int code, value, bits;
    } rates[] = {{0, 0, 0}, {5, 0, 0}, {12, RATE / 1000, 8}, {13, RATE, 16}, {14, RATE / 10, 16}};
    int rows_code = rows > 256 ? 7 : 6 + (int)draw_below(2), rate = (int)draw_below(5);
    for (int code = 0; code < (int)COUNT_OF(coded_rows); code++)
        if (rows == coded_rows[code])
            rows_code = code;
    put(0xfff8, 16);
    put(rows_code, 4);
    put(rates[rate].code, 4);
    put(coding, 4);
    put(UINT64_C(8) * draw_below(2), 4);
    int more = (int)draw_below(4); /* bytes of the number */
    put(more ? 0xff00 >> (more + 1) | 2 : 0, 8);
    for (int i = 0; i < more; i++)
        put(0x80 + draw_below(64), 8);
    if (rows_code == 6 || rows_code == 7)
        put(rows - 1, 8 * (rows_code - 5));
    put(rates[rate].value, rates[rate].bits);
    put(frame_crc8(written.bytes, written.bits / 8), 8);
}

test_frames encode_at_random(const int16_t *samples, int rows, int channels) {
    enum { LEFT_SIDE = 8, SIDE_RIGHT, MID_SIDE };
    int coding = channels == 2 && draw_below(4) ? LEFT_SIDE + (int)draw_below(3) : channels - 1;
    written.bits = 0;
    put_header(rows, coding);
    for (int c = 0; c < channels; c++) {
        bool is_side = coding >= LEFT_SIDE && c == (coding != SIDE_RIGHT);
        int32_t channel[FRAME_ROWS] = {0};
        for (int64_t i = 0; i < rows; i++) {
            const int16_t *row = samples + i * channels;
            channel[i] = is_side ? row[0] - row[1] : row[c];
            if (coding == MID_SIDE && !is_side)
                channel[i] = (row[0] + row[1]) >> 1;
        }
        put_subframe(channel, rows, 16 + is_side);
    }
    put(0, (int)(-written.bits & 7) + 16);
    mend_crc16((char *)written.bytes, written.bits / 8);
    test_frames frames = {.rows = rows, .channels = channels};
    end_frame(&frames);
    OK(buffer_append(&frames.bytes, written.bytes, written.bits / 8, &error));
    end_frame(&frames);
    return frames;
}

/* ---- libFLAC's decoder ----------------------------------------------------------------------- */

typedef struct {
    const test_frames *frames;
    int64_t fed, done;
    int16_t *samples;
    bool failed;
} decoding;

static FLAC__StreamDecoderReadStatus feed(const FLAC__StreamDecoder *decoder, FLAC__byte into[],
                                          size_t *count, void *context) {
    (void)decoder;
    decoding *self = context;
    *count = (size_t)size_min((int64_t)*count, written.bits / 8 - self->fed);
    memcpy(into, written.bytes + self->fed, *count);
    self->fed += (int64_t)*count;
    return *count ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                  : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static FLAC__StreamDecoderWriteStatus keep_samples(const FLAC__StreamDecoder *decoder,
                                                   const FLAC__Frame *frame,
                                                   const FLAC__int32 *const channels[],
                                                   void *context) {
    (void)decoder;
    decoding *self = context;
    int64_t rows = frame->header.blocksize, width = self->frames->channels;
    self->failed |= frame->header.channels != width || frame->header.bits_per_sample != 16 ||
                    self->done + rows > self->frames->rows;
    for (int64_t i = 0; !self->failed && i < rows * width; i++) {
        int32_t sample = channels[i % width][i / width];
        self->samples[self->done * width + i] = (int16_t)sample;
        self->failed = sample != (int16_t)sample;
    }
    self->done += rows;
    return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
}

static void note_error(const FLAC__StreamDecoder *decoder, FLAC__StreamDecoderErrorStatus status,
                       void *context) {
    (void)decoder, (void)status;
    ((decoding *)context)->failed = true;
}

static void write_file(const test_frames *frames) {
    written.bits = 0;
    put(0x664c614380000022, 64); /* "fLaC", and a last block of 34 bytes */
    put(FRAME_ROWS << 16 | FRAME_ROWS, 32);
    put(0, 48);
    put(RATE << 8 | (frames->channels - 1) << 5 | 15, 28);
    put(0, 36 + 128);
    cr_assert_lt(written.bits / 8 + frames->bytes.size, (int64_t)sizeof written.bytes);
    memcpy(written.bytes + written.bits / 8, frames->bytes.data, (size_t)frames->bytes.size);
    written.bits += 8 * frames->bytes.size;
}

int16_t *decode_with_libflac(const test_frames *frames) {
    decoding self = {frames, .samples = calloc(frames->rows * frames->channels, sizeof(int16_t))};
    FLAC__StreamDecoder *decoder = FLAC__stream_decoder_new();
    cr_assert(decoder && self.samples);
    write_file(frames);
    cr_assert_eq(FLAC__stream_decoder_init_stream(decoder, feed, NULL, NULL, NULL, NULL,
                                                  keep_samples, NULL, note_error, &self),
                 FLAC__STREAM_DECODER_INIT_STATUS_OK);
    FLAC__stream_decoder_process_until_end_of_stream(decoder);
    FLAC__stream_decoder_delete(decoder);
    if (!self.failed && self.done == frames->rows)
        return self.samples;
    free(self.samples);
    return NULL;
}
