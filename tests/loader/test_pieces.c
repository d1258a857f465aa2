/* What a list of transforms costs: the bytes that it reads, and the memory that it asks for. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/size.h"
#include "harness/corpus.h"

enum { RATE = 44100, SECONDS = 12, SAMPLES = RATE * SECONDS, FRAMES = 100 * SECONDS, BINS = 80 };
enum { REACH = 25 }; /* of the filter from 44.1 to 16 kHz, in samples on each side */

/* One record, each of whose fields has several blocks. */
static void write_long_record(void) {
    static int16_t audio[SAMPLES];
    static float clean[SAMPLES], feats[FRAMES * BINS];
    clean[0] = 0.1f; /* or it would be stored as int16 */
    collate_value values[] = {{"audio", COLLATE_INT16, 1, {SAMPLES}, audio, RATE},
                              {"clean", COLLATE_FLOAT32, 1, {SAMPLES}, clean, RATE},
                              {"feats", COLLATE_FLOAT32, 2, {FRAMES, BINS}, feats, 0}};
    collate_writer *writer;
    OK(collate_writer_open(scratch("long"), options_from("audio_fields=clean field_rate=feats:100"),
                           &writer, &error));
    OK(collate_writer_add(writer, &(collate_record){NULL, values, 3}, &error));
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
}

/* Of rows `first` to `end` of a field, out to whole blocks. */
static int64_t bytes_for(int64_t first, int64_t end, int64_t rows, int64_t row_bytes,
                         int64_t block) {
    int64_t low = size_max(first, 0) * row_bytes / block * block;
    return size_min(size_round_up(end * row_bytes, block), rows * row_bytes) - low;
}

/* Of a quarter of a second from that frame on, with `reach` more samples on each side. */
static int64_t window_bytes(int64_t frame, int64_t reach, int64_t block) {
    int64_t first = frame * RATE / 100 - reach, end = first + RATE / 4 + 2 * reach;
    return bytes_for(first, end, SAMPLES, sizeof(int16_t), block) +
           bytes_for(first, end, SAMPLES, sizeof(float), block) +
           bytes_for(frame, frame + 25, FRAMES, BINS * sizeof(float), block);
}

/* Gives the draw "it.start" of the next batch, which has one row, and the bytes read for it. */
static int64_t next_start(collate_loader *loader, int64_t *bytes) {
    int64_t before = collate_loader_stats(loader)->read_bytes;
    collate_batch *batch = next_batch(loader, NULL);
    int64_t start = *(const int64_t *)collate_batch_get(batch, "it.start")->host;
    collate_batch_release(batch);
    *bytes = collate_loader_stats(loader)->read_bytes - before;
    return start;
}

/* Without checksums there are no blocks. */
static void check_crops(const char *device, const char *first, int64_t rate, int64_t reach) {
    for (int verifies = 0; verifies < 2; verifies++) {
        int64_t block = verifies ? CHECKSUM_BLOCK_BYTES : 1, bytes;
        collate_loader *loader =
            open_loader("@long", options_from("device=%s verify=%s transforms=[%s"
                                              "{'type':'crop','seconds':0.25,'name':'it'},"
                                              "{'type':'level','measure':'rms'}]",
                                              device, verifies ? "true" : "false", first));
        for (int i = 0; i < 20; i++) {
            int64_t frame = next_start(loader, &bytes) * 100 / rate;
            int64_t least = window_bytes(frame, 0, block), most = window_bytes(frame, reach, block);
            cr_assert(least <= bytes && bytes <= most, "frame %d: %d bytes, and not %d to %d",
                      (int)frame, (int)bytes, (int)least, (int)most);
        }
        collate_loader_close(loader);
    }
}

static void check_partners(const char *device) {
    corpus_write("@cd");
    collate_loader *loader = open_loader(
        "@cd", options_from("device=%s fields=audio min_length=9000 max_length=9000 transforms=["
                            "{'type':'mix','dataset':'@long','snr':0,'name':'it'}]",
                            device));
    for (int i = 0; i < 20; i++) {
        int64_t bytes, start = next_start(loader, &bytes), size = sizeof(int16_t);
        cr_assert_eq(bytes, 9000 * size + bytes_for(start, start + 9000, SAMPLES, size,
                                                    CHECKSUM_BLOCK_BYTES));
    }
    collate_loader_close(loader);
}

static void check_reads(const char *device) {
    write_long_record();
    check_crops(device, "", RATE, 0);
    check_crops(device, "{'type':'resample','rate':16000},", 16000, REACH);
    check_partners(device);
}

Test(pieces, a_crop_or_a_partner_reads_only_its_blocks) {
    check_reads("cpu");
}

Test(pieces, a_crop_or_a_partner_reads_only_its_blocks_on_cuda, .init = need_cuda) {
    check_reads("cuda");
}

Test(pieces, the_steady_state_of_a_list_allocates_nothing) {
    corpus_write("@mono" SPEAKER_LIST(2000));
    for (int is_resident = 0; is_resident < 2; is_resident++) {
        collate_loader *loader = when_resident(open_loader(
            "@mono", options_from(SPEAKER_LIST(2000) " device=cpu batch_size=5 workers=1 "
                                                     "resident_bytes=%s",
                                  is_resident ? "all" : "1")));
        collate_batch_release(next_batch(loader, NULL));
        int64_t before = allocations_so_far();
        for (int i = 0; i < 100; i++)
            collate_batch_release(next_batch(loader, NULL));
        cr_assert_eq(allocations_so_far(), before);
        collate_loader_close(loader);
    }
}
