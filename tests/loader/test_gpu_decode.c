/* The option gpu_decode must change nothing in a batch, whatever the records and the options.
 * TSan runs the suite of that name, so the slow tests that are not about threads are in `decode`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/flac_frames.h"
#include "base/size.h"
#include "codec/codec.h"
#include "harness/compare.h"

enum { RECORDS = 8, LONGEST = 150001 };

/* The longest has several seek points, and more frames than a warp. */
static const int64_t lengths[RECORDS] = {20000, 0, 1, 4096, LONGEST, 4097, 8191, 33333};

/* ---- Datasets ---------------------------------------------------------------------------------
 */

/* Changes the longest record's file before its checksums are made. */
static void (*tamper)(buffer *file);
static const codec_plugin *codecs;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
collate_status __real_codec_plugin_load(const codec_plugin **plugin, collate_error *failure);
collate_status __wrap_codec_plugin_load(const codec_plugin **plugin, collate_error *failure);

static collate_status encode(const flac_input *input, buffer *file, buffer *points,
                             collate_error *failure) {
    TRY(codecs->encode_flac(input, file, points, failure));
    if (input->rows == LONGEST)
        tamper(file);
    return COLLATE_OK;
}

collate_status __wrap_codec_plugin_load(const codec_plugin **plugin, collate_error *failure) {
    static codec_plugin tampering;
    TRY(__real_codec_plugin_load(plugin, failure));
    if (tamper) {
        codecs = *plugin;
        tampering = (codec_plugin){codecs->flac, codecs->file, encode};
        *plugin = &tampering;
    }
    return COLLATE_OK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Noise is stored as it is, so the frames hold what looks like the headers of frames 0 to 39. */
static int16_t *make_decoys(int64_t rows, int channels) {
    int16_t *samples = make_signal(rows, channels);
    for (int64_t i = 0; i < rows; i++)
        samples[i] = (int16_t)draw_below(1 << 16);
    for (int64_t at = 100; at + 3 < rows; at += FLAC_FRAME_ROWS) {
        uint8_t header[6] = {0xff, 0xf8, 0xc5, 0x08,
                             (uint8_t)(at / FLAC_FRAME_ROWS + draw_below(3))};
        header[5] = frame_crc8(header, 5);
        for (int64_t i = 0; i < 3; i++)
            samples[at + i] = (int16_t)(header[2 * i] << 8 | header[2 * i + 1]);
    }
    return samples;
}

/* With `has_24_bits`, every other record has them. */
static void store(const char *name, const char *codec, int channels,
                  int16_t *(*make)(int64_t rows, int channels), bool has_24_bits) {
    collate_writer *writer;
    OK(collate_writer_open(scratch(name), options_from("codec=%s shard_bytes=200K", codec), &writer,
                           &error));
    for (int64_t i = 0; i < RECORDS; i++) {
        int64_t rows = channels > 2 ? lengths[i] / 7 : lengths[i];
        int16_t *samples = make(rows, channels);
        float *fine = malloc((size_t)(rows * channels + 1) * sizeof *fine);
        cr_assert(fine);
        for (int64_t at = 0; at < rows * channels; at++)
            fine[at] = (float)(samples[at] * 256 + 1) / (1 << 23);
        char key[64];
        snprintf(key, sizeof key, "%s-%d", name, (int)i);
        collate_value audio = {"audio",          COLLATE_INT16, 1 + (channels > 1),
                               {rows, channels}, samples,       16000};
        if (has_24_bits && i % 2) {
            audio.dtype = COLLATE_FLOAT32;
            audio.data = fine;
        }
        OK(collate_writer_add(writer, &(collate_record){key, &audio, 1}, &error));
        free(samples);
        free(fine);
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
}

static collate_loader *open_on_gpu(const char *path, const char *options, bool decodes) {
    return when_resident(open_loader(
        path, options_from("device=cuda batch_size=4 gpu_decode=%d %s", decodes, options)));
}

/* Gives the statistics of an epoch without the option, and with it. */
static void assert_unchanged(const char *path, const char *options, collate_stats stats[2]) {
    collate_loader *plain = open_on_gpu(path, options, false);
    collate_loader *decoding = open_on_gpu(path, options, true);
    for (int64_t step = 0; step < collate_loader_stats(plain)->steps; step++) {
        collate_batch *wanted = next_batch(plain, NULL), *got = next_batch(decoding, NULL);
        assert_batches_agree(options, got, wanted, 0);
        collate_batch_release(wanted);
        collate_batch_release(got);
    }
    stats[0] = *collate_loader_stats(plain);
    stats[1] = *collate_loader_stats(decoding);
    collate_loader_close(plain);
    collate_loader_close(decoding);
}

/* ---- Sound records ----------------------------------------------------------------------------
 */

Test(decode, the_device_gives_the_same_batches, .init = need_cuda) {
    static const char *const cases[][2] = {
        {"@one", "workers=1 prefetch=1 dtype=audio:int16"},
        {"@one", "workers=1 crop_seconds=0.3 io=mmap layout=audio:time_major"},
        {"@one", "workers=4 crop_seconds=5 resident_bytes=all layout=audio:packed"},
        {"@one", "resident_bytes=60K speed=0.9,1,1.1 crop_seconds=0.2 features=stft n_fft=64"},
        {"@one", "transforms=[{'type':'crop','length':9000,'short':'repeat'},"
                 "{'type':'mix','dataset':'@decoys','snr':5,'fill':'next','p':0.7}]"},
        {"@two", "crop_seconds=1.1"},
        {"@two", "resident_bytes=all transforms=[{'type':'channel','index':'random'}]"},
        {"@five", "crop_seconds=0.4"},
        {"@five", "resident_bytes=all"},
        {"@decoys", "batch_size=8"},
        {"@decoys", "crop_seconds=0.7 resident_bytes=all"},
        {"@one,@raw,@depths", "crop_seconds=2"},
        {"@depths,@raw,@one", "crop_seconds=2 resident_bytes=1500K"}};
    store("one", "flac", 1, make_signal, false);
    store("two", "flac", 2, make_signal, false);
    store("five", "flac", 5, make_signal, false);
    store("decoys", "flac", 1, make_decoys, false);
    store("raw", "raw", 1, make_signal, false);
    store("depths", "flac", 1, make_signal, true);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        collate_stats stats[2];
        assert_unchanged(cases[i][0], cases[i][1], stats);
        cr_assert_neq(stats[1].copied_bytes, stats[0].copied_bytes, "%s", cases[i][1]);
    }
}

Test(decode, the_device_gets_and_keeps_only_compressed_bytes, .init = need_cuda) {
    store("one", "flac", 1, make_signal, false);
    collate_stats stats[2];
    assert_unchanged("@one", "resident_bytes=0", stats);
    int64_t stored = stats[0].read_bytes, tables = 4096;
    cr_assert_lt(stored, stats[0].copied_bytes * 2 / 3);
    cr_assert(stats[1].read_bytes == stored && stats[1].copied_bytes < stored + tables);

    assert_unchanged("@one", "resident_bytes=all", stats);
    cr_assert(stats[1].resident_bytes > stored && stats[1].resident_bytes < stored + tables);
    cr_assert(stats[1].read_bytes == 0 && stats[1].copied_bytes < tables);

    assert_unchanged("@one", "crop_seconds=0.01", stats);
    cr_assert_lt(stats[1].copied_bytes, (int64_t)RECORDS * FLAC_FRAME_ROWS * 2,
                 "only their frames");
}

/* The consumer is far behind, so a slot's samples would be overwritten if nothing waited for it. */
Test(gpu_decode, the_device_decodes_into_a_slot_only_after_its_last_batch, .init = need_cuda) {
    store("one", "flac", 1, make_signal, false);
    collate_loader *plain = open_on_gpu("@one", "crop_seconds=0.5", false);
    collate_loader *decoding = open_on_gpu("@one", "crop_seconds=0.5 prefetch=2", true);
    collate_batch *batches[12];
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        batches[i] = next_batch(decoding, COLLATE_NO_STREAM);
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        collate_batch *wanted = next_batch(plain, NULL);
        assert_batches_agree("a late batch", batches[i], wanted, 0);
        collate_batch_release(wanted);
        collate_batch_release(batches[i]);
    }
    collate_loader_close(plain);
    collate_loader_close(decoding);
}

Test(decode, the_device_keeps_a_record_that_takes_several_uploads, .init = need_cuda) {
    enum { ROWS = 4500000 };
    int16_t *samples = make_signal(ROWS, 1);
    for (int64_t i = 0; i < ROWS; i++)
        samples[i] = (int16_t)draw_below(1 << 16);
    collate_writer *writer;
    OK(collate_writer_open(scratch("long"), options_from("codec=flac"), &writer, &error));
    for (int i = 0; i < 4; i++) {
        collate_value audio = {"audio", COLLATE_INT16, 1, {i == 1 ? ROWS : 999}, samples, 16000};
        OK(collate_writer_add(writer, &(collate_record){NULL, &audio, 1}, &error));
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    free(samples);
    collate_stats stats[2];
    assert_unchanged("@long", "resident_bytes=all layout=audio:packed dtype=audio:int16", stats);
    cr_assert(stats[1].resident_hits == 4 && stats[1].resident_bytes > 8 << 20);
}

/* Seeks and closes meet the ring in any state, with batches that are not yet checked. */
Test(gpu_decode, the_device_can_be_left_at_any_moment, .init = need_cuda) {
    store("one", "flac", 1, make_signal, false);
    collate_loader *plain = open_on_gpu("@one", "crop_seconds=0.05", false);
    for (int64_t round = 0; round < quick_or_long(8, 200); round++) {
        collate_loader *decoding = open_on_gpu(
            "@one", round % 2 ? "crop_seconds=0.05 workers=1" : "crop_seconds=0.05 workers=3",
            true);
        for (int64_t seeks = draw_below(6); seeks > 0; seeks--) {
            int64_t epoch = draw_below(100), step = draw_below(2);
            usleep((useconds_t)draw_below(2000));
            OK(collate_loader_seek(plain, epoch, step, &error));
            OK(collate_loader_seek(decoding, epoch, step, &error));
            collate_batch *wanted = next_batch(plain, NULL), *got = next_batch(decoding, NULL);
            assert_batches_agree("after a seek", got, wanted, 0);
            collate_batch_release(wanted);
            collate_batch_release(got);
        }
        collate_loader_close(decoding);
    }
    collate_loader_close(plain);
}

/* Decoding its way through the frames would cost the host all that the option saves. It would also
 * meet the wrong CRC. */
Test(decode, the_host_finds_frames_without_decoding_them) {
    enum { FRAMES = 2100 }; /* so their numbers take up to three bytes */
    static const int rates[] = {16000, 12000, 11025, 88210}, last_rows[] = {4096, 200, 999, 576};
    static int32_t silence[FRAMES * FLAC_FRAME_ROWS];
    scratch("for the plug-in's path");
    OK(codec_plugin_load(&codecs, &error));
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        int64_t count = i == 0 ? FRAMES : 3, rows = (count - 1) * FLAC_FRAME_ROWS + last_rows[i];
        buffer file = {0}, points = {0}, room = {0};
        OK(codecs->encode_flac(&(flac_input){silence, rows, 1, 16, rates[i]}, &file, &points,
                               &error));
        file.data[file.size - 1] ^= 1;
        coded_rows all = {.form =
                              &(value_form){codecs->flac, COLLATE_INT16, .sample_rate = rates[i]},
                          .stored_bytes = file.size,
                          .seek_points = BUFFER_ITEMS(points, seek_point),
                          .width = 1,
                          .rows = rows,
                          .length = rows};
        frame_list frames;
        OK(codecs->flac->find_frames(&all, file.data + codecs->flac->find(&all).low, &room, &frames,
                                     &error));
        cr_assert(frames.count == count &&
                  frames.bytes + frames.starts[count] == file.data + file.size);
        buffer_free(&file);
        buffer_free(&points);
        buffer_free(&room);
    }
}

/* ---- Damaged ones -----------------------------------------------------------------------------
 */

static void assert_longest_is_bad(const char *name, const char *words) {
    static const char *const cases[] = {"workers=1", "workers=3 resident_bytes=all"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char options[128];
        snprintf(options, sizeof options, "shuffle=false %s", cases[i]);
        collate_loader *loader = open_on_gpu(name, options, true);
        collate_batch *batch;
        collate_batch_release(next_batch(loader, NULL));
        for (int again = 0; again < 2; again++)
            FAILS(collate_loader_next(loader, NULL, &batch, &error), COLLATE_ERROR_DATA, words);
        cr_assert(strstr(error.message, "-4\", field \"audio\""), "%s", error.message);
        OK(collate_loader_seek(loader, 0, 0, &error));
        collate_batch_release(next_batch(loader, NULL));
        collate_loader_close(loader);

        collate_stats stats[2];
        snprintf(options, sizeof options, "on_bad_record=skip %s", cases[i]);
        assert_unchanged(name, options, stats);
        cr_assert_eq(stats[1].skipped, 1);
    }
}

Test(gpu_decode, no_damaged_byte_reaches_the_device, .init = need_cuda) {
    store("one", "flac", 1, make_signal, false);
    FILE *shard = fopen(scratch("one/shard-00000.h5"), "r+b");
    cr_assert(shard && fseek(shard, 100000, SEEK_SET) == 0 && fputs("damage", shard) >= 0);
    cr_assert_eq(fclose(shard), 0);
    assert_longest_is_bad("@one", "checksum mismatch");
}

static void flip_a_sample(buffer *file) {
    file->data[file->size - 40] ^= 1;
}

static void lose_frames(buffer *file) {
    memset(file->data + file->size / 2, 0, 10000);
}

/* These were damaged before their checksums were made. Only the device sees the first. */
Test(gpu_decode, frames_that_the_device_cannot_decode_are_bad_records, .init = need_cuda) {
    tamper = flip_a_sample;
    store("flipped", "flac", 1, make_signal, false);
    assert_longest_is_bad("@flipped", FLAC_DAMAGE);
    tamper = lose_frames;
    store("lost", "flac", 1, make_signal, false);
    assert_longest_is_bad("@lost", FLAC_DAMAGE);
}
