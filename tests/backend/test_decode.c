/* The op that decodes FLAC, against libFLAC. COLLATE_LONG=1 takes 30 times as many frames. */
#include <stdlib.h>

#include "backend/backend.h"
#include "backend/flac_frames.h"
#include "base/size.h"

enum { STAGE_BYTES = 512 << 10, OUT_BYTES = 1 << 20 };

static backend cuda;
static backend_stage *stage;
static char *host;
static void *out;
static backend_fence *fence;

static int scaled(int count) {
    return (int)quick_or_long(count, INT64_C(30) * count);
}

static void start(void) {
    need_cuda();
    OK(backend_open("cuda", 0, 0, &cuda, &error));
    OK(cuda.table->stage_create(cuda.context, STAGE_BYTES, &stage, &host, &error));
    OK(cuda.table->buffer_create(cuda.context, OUT_BYTES, &out, &fence, &error));
}

static void stop(void) {
    cuda.table->stage_destroy(cuda.context, stage);
    cuda.table->buffer_destroy(cuda.context, out, OUT_BYTES, fence);
    backend_close(&cuda);
}

/* NULL if it reports damage. The frames and the samples lie at the very end of their memory, where
 * the emulator and compute-sanitizer see any step too far. */
static int16_t *decode_on_device(const test_frames *frames) {
    const char *device = cuda.table->stage_address(stage);
    int64_t count = BUFFER_COUNT(frames->starts, int64_t) - 1, skew = draw_below(16);
    int64_t at = STAGE_BYTES - size_round_up(skew + frames->bytes.size, PAD_ROW_ALIGNMENT);
    int64_t bytes = frames->rows * frames->channels * (int64_t)sizeof(int16_t);
    cr_assert(at > 4096 && bytes <= OUT_BYTES);
    frame_run *run = (frame_run *)host;
    *run = (frame_run){.bytes = device + at,
                       .starts = (const int64_t *)(device + sizeof *run),
                       .out = (char *)out + OUT_BYTES - size_round_up(bytes, PAD_ROW_ALIGNMENT),
                       .rows = frames->rows,
                       .channels = frames->channels};
    for (int64_t i = 0; i <= count; i++)
        ((int64_t *)(run + 1))[i] = skew + BUFFER_ITEMS(frames->starts, int64_t)[i];
    memset(host + at, (int)draw_below(256), (size_t)(STAGE_BYTES - at));
    memcpy(host + at + skew, frames->bytes.data, (size_t)frames->bytes.size);
    backend_job job = {STAGE_BYTES, .decode = {0, 1, count}};
    OK(cuda.table->submit(cuda.context, stage, &job, &error));
    OK(cuda.table->stage_wait(cuda.context, stage, &error));
    if (run->is_damaged)
        return NULL;
    int16_t *samples = malloc((size_t)bytes);
    OK(cuda.table->read(cuda.context, fence, samples, run->out, bytes, &error));
    return samples;
}

static bool are_equal(const test_frames *frames, const int16_t *a, const int16_t *b) {
    return a && b && memcmp(a, b, (size_t)(frames->rows * frames->channels) * sizeof *a) == 0;
}

/* Frees both. */
static void assert_decodes(test_frames frames, int16_t *samples, int number) {
    int16_t *theirs = decode_with_libflac(&frames), *ours = decode_on_device(&frames);
    cr_assert(are_equal(&frames, theirs, samples), "the test's case %d is wrong", number);
    cr_assert(are_equal(&frames, ours, theirs), "case %d, of %d channels, %s", number,
              frames.channels, ours ? "differs" : "was refused");
    free(theirs);
    free(ours);
    free(samples);
    frames_free(&frames);
}

Test(decode, the_device_equals_libflac_at_every_level) {
    start();
    for (int level = 0; level <= 8; level++) {
        const int channels[] = {1, 2, 3 + level % 6};
        for (size_t i = 0; i < COUNT_OF(channels); i++) {
            int64_t rows = (i < 2 ? 9 : 2) * DECODE_FRAME_ROWS + 1 + draw_below(DECODE_FRAME_ROWS);
            int16_t *samples = make_signal(rows, channels[i]);
            assert_decodes(encode_with_libflac(samples, rows, channels[i], level), samples, level);
        }
    }
    stop();
}

static test_frames draw_frame(bool may_be_long, int16_t **samples) {
    static const int round_rows[] = {192, 256, 512, 576, 1024, 1152, 2048, 2304, 4096};
    int channels = 1 + (int)draw_below(draw_below(4) ? 2 : 8);
    int rows = 1 + (int)draw_below(draw_below(3) ? 300 : 12);
    if (draw_below(8) == 0)
        rows = round_rows[draw_below(may_be_long ? COUNT_OF(round_rows) : 2)];
    *samples = make_signal(rows, channels);
    return encode_at_random(*samples, rows, channels);
}

Test(decode, the_device_equals_libflac_for_every_choice_of_the_format) {
    start();
    for (int i = 0; i < scaled(1500); i++) {
        int16_t *samples;
        test_frames frame = draw_frame(true, &samples);
        assert_decodes(frame, samples, i);
    }
    stop();
}

Test(decode, the_device_finds_any_flipped_bit) {
    start();
    for (int i = 0; i < scaled(500); i++) {
        int16_t *samples;
        test_frames frame = draw_frame(false, &samples);
        uint8_t *bytes = BUFFER_ITEMS(frame.bytes, uint8_t);
        for (int flips = 0; flips <= i % 2; flips++) /* two pass the parity */
            bytes[draw_below(frame.bytes.size)] ^= 1 << (i + flips) % 8;
        cr_assert(!decode_on_device(&frame), "case %d", i);
        free(samples);
        frames_free(&frame);
    }
    stop();
}

enum { LONGEST_HEADER = 13 };

/* The CRC is made to fit, so that only decoding can tell. True if the header is as it was. */
static bool spoil(test_frames *frame) {
    char *bytes = frame->bytes.data;
    int64_t size = frame->bytes.size, at = draw_below(draw_below(2) ? size : size_min(size, 48));
    switch (draw_below(6)) {
    case 0: memset(bytes + at, 0, (size_t)(size - at)); break;
    case 1: memset(bytes + at, 0xff, (size_t)(size - at)); break;
    case 2: size = at; break;
    case 3:
        for (int64_t i = at; i < size; i++)
            bytes[i] = (char)draw_below(256);
        break;
    default: bytes[at] = (char)(bytes[at] ^ 1 << draw_below(8));
    }
    if (size >= 2)
        mend_crc16(bytes, size);
    BUFFER_ITEMS(frame->starts, int64_t)[1] = frame->bytes.size = size;
    return at >= LONGEST_HEADER;
}

Test(decode, the_device_refuses_malformed_frames_or_agrees_with_libflac) {
    start();
    int cases = scaled(3000), refused = 0;
    for (int i = 0; i < cases; i++) {
        int16_t *samples;
        test_frames frame = draw_frame(false, &samples);
        bool has_header = spoil(&frame); /* whose number and CRC are the host's to check */
        int16_t *ours = decode_on_device(&frame), *theirs = decode_with_libflac(&frame);
        cr_assert(!ours || (!theirs && !has_header) || are_equal(&frame, ours, theirs), "case %d",
                  i);
        refused += !ours;
        free(ours);
        free(theirs);
        free(samples);
        frames_free(&frame);
    }
    cr_assert(refused > cases / 2 && refused < cases, "%d were refused", refused);
    stop();
}
