/* Decodes the file on standard input from its start and then from many places. Prints what the
 * decoder says of it, and how far the two differ, as JSON. Saves the samples if given a path. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "codec/decoder.h"

enum { STEP = 1500, SEEKS = 30 };

typedef struct {
    decoder *decoder;
    audio_info info;
    buffer whole, part, marks;
    int64_t frames;
    double difference;
} trial;

static collate_status read_input(void *context, int64_t offset, int64_t bytes, char *into,
                                 collate_error *error) {
    (void)context;
    return file_read_at(STDIN_FILENO, into, bytes, offset, error);
}

static collate_status read_step(trial *self, buffer *into, int64_t *got, collate_error *error) {
    int64_t frame_bytes = (int64_t)dtype_size(self->info.dtype) * self->info.channels;
    TRY(buffer_reserve(into, STEP * frame_bytes, error));
    TRY(decoder_read(self->decoder, into->data + into->size, STEP, got, error));
    into->size += *got * frame_bytes;
    return COLLATE_OK;
}

static double sample(const trial *self, buffer samples, int64_t i) {
    return self->info.dtype == COLLATE_INT16 ? BUFFER_ITEMS(samples, int16_t)[i] / 32768.0
                                             : BUFFER_ITEMS(samples, float)[i];
}

static seek_mark mark_for(const trial *self, int64_t frame) {
    seek_mark last = {0};
    for (int64_t i = 0; i < BUFFER_COUNT(self->marks, seek_mark); i++)
        if (BUFFER_ITEMS(self->marks, seek_mark)[i].frame <= frame)
            last = BUFFER_ITEMS(self->marks, seek_mark)[i];
    return last;
}

static collate_status compare_at(trial *self, int64_t first, collate_error *error) {
    int64_t got, channels = self->info.channels;
    self->part.size = 0;
    seek_mark mark = mark_for(self, first);
    TRY(decoder_resume(self->decoder, &mark, first, error));
    TRY(read_step(self, &self->part, &got, error));
    if (got != size_max(size_min(STEP, self->frames - first), 0))
        return FAIL(error, COLLATE_ERROR_STATE, "%" PRId64 " frames at %" PRId64, got, first);
    for (int64_t i = 0; i < got * channels; i++) {
        double wanted = sample(self, self->whole, first * channels + i);
        self->difference = fmax(self->difference, fabs(sample(self, self->part, i) - wanted));
    }
    return COLLATE_OK;
}

static collate_status run(trial *self, const byte_source *source, collate_error *error) {
    TRY(decoder_open(source, &self->decoder, &self->info, error));
    for (int64_t got = STEP; got == STEP; self->frames += got)
        TRY(read_step(self, &self->whole, &got, error));
    int64_t frames = self->frames;
    const int64_t edges[] = {frames / 2, size_max(frames - 1, 0), 0, frames, 1, frames + 99999};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        decoder_close(self->decoder);
        TRY(decoder_open(source, &self->decoder, &self->info, error));
        TRY(compare_at(self, edges[i], error));
    }
    for (int i = 0; i < SEEKS; i++)
        TRY(compare_at(self, lrand48() % (frames + 1), error));
    bool has_marks;
    TRY(decoder_find_marks(self->decoder, &self->marks, &has_marks, error));
    for (int i = 0; has_marks && i < SEEKS; i++)
        TRY(compare_at(self, lrand48() % (frames + 1), error));
    for (int64_t i = 0; i < BUFFER_COUNT(self->marks, seek_mark); i++)
        TRY(compare_at(self, BUFFER_ITEMS(self->marks, seek_mark)[i].frame, error));
    return COLLATE_OK;
}

static bool save(const char *path, buffer samples) {
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    size_t written = fwrite(samples.data, 1, (size_t)samples.size, file);
    return fclose(file) == 0 && written == (size_t)samples.size;
}

int main(int count, char **arguments) {
    byte_source source = {read_input, NULL, lseek(STDIN_FILENO, 0, SEEK_END)};
    trial self = {0};
    collate_error error = {.message = "unknown format"};
    bool is_good =
        run(&self, &source, &error) == COLLATE_OK && (count < 2 || save(arguments[1], self.whole));
    if (is_good)
        printf(
            "{\"rate\": %d, \"channels\": %d, \"bits\": %d, \"is_int16\": %d, \"frames\": %" PRId64
            ", \"plain_offset\": %" PRId64 ", \"marks\": %" PRId64 ", \"difference\": %g}\n",
            self.info.rate, self.info.channels, self.info.bits, self.info.dtype == COLLATE_INT16,
            self.frames, self.info.plain_offset, BUFFER_COUNT(self.marks, seek_mark),
            self.difference);
    else
        puts(error.message);
    decoder_close(self.decoder);
    buffer_free(&self.whole);
    buffer_free(&self.part);
    buffer_free(&self.marks);
    return !is_good;
}
