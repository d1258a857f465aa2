/* The ceiling for loading encoded audio: libFLAC or mpg123 on all cores, from memory to samples in
 * the decoder's own buffer, with nothing of libcollate.
 *
 *   decode-alone flac|mp3 < LIST      each line of LIST is: OFFSET BYTES PATH
 *
 * Decodes each clip once, and prints the clips, their samples and the seconds as JSON. */
#include <FLAC/stream_decoder.h>
#include <err.h>
#include <fcntl.h>
#include <mpg123.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CLIPS = 1 << 20, RATE = 16000 };

typedef struct {
    unsigned char *bytes;
    size_t size, position, samples;
} clip;

static clip clips[MOST_CLIPS];
static size_t clip_count;
static atomic_size_t taken;

static clip *take_clip(void) {
    size_t index = atomic_fetch_add(&taken, 1);
    return index < clip_count ? &clips[index] : NULL;
}

static ssize_t read_clip(void *context, void *into, size_t most) {
    clip *self = context;
    size_t left = self->size - self->position, count = most < left ? most : left;
    memcpy(into, self->bytes + self->position, count);
    self->position += count;
    return (ssize_t)count;
}

static FLAC__StreamDecoderReadStatus flac_read(const FLAC__StreamDecoder *decoder, FLAC__byte *into,
                                               size_t *count, void *context) {
    (void)decoder;
    *count = (size_t)read_clip(context, into, *count);
    return *count ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                  : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static FLAC__StreamDecoderWriteStatus flac_count(const FLAC__StreamDecoder *decoder,
                                                 const FLAC__Frame *frame,
                                                 const FLAC__int32 *const *samples, void *context) {
    (void)decoder, (void)samples;
    ((clip *)context)->samples += frame->header.blocksize;
    return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
}

static void flac_fail(const FLAC__StreamDecoder *decoder, FLAC__StreamDecoderErrorStatus status,
                      void *context) {
    (void)decoder;
    errx(1, "clip %td: %s", (clip *)context - clips, FLAC__StreamDecoderErrorStatusString[status]);
}

static void *decode_flac(void *unused) {
    FLAC__StreamDecoder *decoder = FLAC__stream_decoder_new();
    if (!decoder)
        errx(1, "cannot start libFLAC");
    for (clip *next; (next = take_clip()); FLAC__stream_decoder_finish(decoder))
        if (FLAC__stream_decoder_init_stream(decoder, flac_read, NULL, NULL, NULL, NULL, flac_count,
                                             NULL, flac_fail, next) ||
            !FLAC__stream_decoder_process_until_end_of_stream(decoder))
            errx(1, "clip %td: libFLAC cannot decode it", next - clips);
    FLAC__stream_decoder_delete(decoder);
    return unused;
}

static void *decode_mp3(void *unused) {
    mpg123_handle *decoder = mpg123_new(NULL, NULL);
    if (!decoder || mpg123_format_none(decoder) ||
        mpg123_format(decoder, RATE, MPG123_MONO, MPG123_ENC_FLOAT_32) ||
        mpg123_replace_reader_handle(decoder, read_clip, NULL, NULL))
        errx(1, "cannot start mpg123");
    for (clip *next; (next = take_clip()); mpg123_close(decoder)) {
        int result = mpg123_open_handle(decoder, next);
        while (result == MPG123_OK || result == MPG123_NEW_FORMAT) {
            unsigned char *samples;
            size_t bytes = 0;
            result = mpg123_decode_frame(decoder, NULL, &samples, &bytes);
            next->samples += bytes / sizeof(float);
        }
        if (result != MPG123_DONE)
            errx(1, "clip %td: %s", next - clips, mpg123_strerror(decoder));
    }
    mpg123_delete(decoder);
    return unused;
}

static void load_clips(void) {
    char *line = NULL, *path;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        if (clip_count == MOST_CLIPS)
            errx(1, "there are more than %d clips", MOST_CLIPS);
        clip *next = &clips[clip_count++];
        off_t offset = strtoll(line, &path, 10);
        next->size = strtoull(path, &path, 10);
        path += strspn(path, " ");
        path[strcspn(path, "\n")] = '\0';
        int file = open(path, O_RDONLY | O_CLOEXEC);
        next->bytes = malloc(next->size);
        if (file < 0 || !next->bytes ||
            pread(file, next->bytes, next->size, offset) != (ssize_t)next->size)
            errx(1, "cannot read %zu bytes of %s", next->size, path);
        close(file);
    }
    free(line);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 2 || (strcmp(argv[1], "flac") != 0 && strcmp(argv[1], "mp3") != 0))
        errx(2, "usage: decode-alone flac|mp3 < LIST");
    void *(*decode)(void *) = strcmp(argv[1], "flac") == 0 ? decode_flac : decode_mp3;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        err(1, "cannot count the cores");
    int cores = CPU_COUNT(&allowed);
    load_clips();

    pthread_t threads[CPU_SETSIZE];
    double start = now();
    for (int i = 0; i < cores; i++)
        if (pthread_create(&threads[i], NULL, decode, NULL) != 0)
            errx(1, "cannot start a thread");
    for (int i = 0; i < cores; i++)
        pthread_join(threads[i], NULL);
    double seconds = now() - start;

    size_t samples = 0;
    for (size_t i = 0; i < clip_count; i++)
        samples += clips[i].samples;
    printf("{\"records\": %zu, \"samples\": %zu, \"seconds\": %.9f}\n", clip_count, samples,
           seconds);
    return 0;
}
