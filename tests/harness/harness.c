#include "harness/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/backend.h"

enum { LONGEST = 70001, MOST_KEPT = 4096 };

collate_error error;

/* Still reachable at exit, so the leak checker passes over them. */
static void *volatile kept[MOST_KEPT];
static int kept_count;
static char folder[] = "/tmp/collate-test-XXXXXX";
static pid_t folder_owner;

static void *keep(void *memory) {
    cr_assert(memory && kept_count < MOST_KEPT);
    return kept[kept_count++] = memory;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    if (folder_owner == getpid())
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static const char *scratch_folder(void) {
    if (!folder_owner) {
        cr_assert(mkdtemp(folder));
        folder_owner = getpid();
        setenv("XDG_CACHE_HOME", folder, 1);
#ifdef CODECS_PLUGIN /* this program has the library's objects, but is not beside its plug-ins */
        setenv("COLLATE_CODECS_PLUGIN", CODECS_PLUGIN, false); /* the bundle names its own */
#endif
        atexit(remove_folder);
    }
    return folder;
}

const char *scratch(const char *name) {
    char *path;
    cr_assert(asprintf(&path, "%s/%s", scratch_folder(), name) > 0);
    return keep(path);
}

char *spell_out(const char *text) {
    char *whole = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&whole, &bytes);
    cr_assert(stream);
    for (; *text; text++) {
        if (*text == '@')
            fprintf(stream, "%s/", scratch_folder());
        else
            fputc(*text == '\'' ? '"' : *text, stream);
    }
    cr_assert_eq(fclose(stream), 0);
    return whole;
}

collate_options *options_parse(const char *text) {
    char *whole = spell_out(text), *rest = whole;
    collate_options *options;
    OK(collate_options_create(&options, &error));
    for (char *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        cr_assert_eq(collate_options_set(options, name, value, &error), COLLATE_OK, "%s: %s", text,
                     error.message);
    }
    free(whole);
    return options;
}

collate_options *options_from(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cr_assert_lt(length, (int)sizeof text);
    return keep(options_parse(text));
}

int64_t sample_length(int64_t record) {
    return record < 2 ? record : record % 29 == 5 ? LONGEST - record : record * 7919 % 3001;
}

int16_t sample_value(int64_t record, int64_t at) {
    return (int16_t)(record * 40503 + at * 13 + at / 977);
}

const char *sample_dataset(int records) {
    return sample_dataset_as(records, "raw");
}

const char *sample_dataset_as(int records, const char *codec) {
    static int16_t samples[LONGEST];
    const char *path = scratch("sample");
    collate_writer *writer;
    OK(collate_writer_open(path, options_from("shard_bytes=40K codec=%s", codec), &writer, &error));
    for (int64_t i = 0; i < records; i++) {
        for (int64_t at = 0; at < sample_length(i); at++)
            samples[at] = sample_value(i, at);
        collate_value values[] = {{"audio", COLLATE_INT16, 1, {sample_length(i)}, samples, 8000},
                                  {"label", COLLATE_INT64, .data = &i}};
        OK(collate_writer_add(writer, &(collate_record){NULL, values, 2}, &error));
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    return path;
}

void assert_sample_audio(const float *audio, const int64_t *records, int64_t rows, int64_t span) {
    for (int64_t row = 0; row < rows; row++) {
        int64_t length = sample_length(records[row]);
        for (int64_t at = 0; at < span; at++) {
            float wanted = at < length ? (float)sample_value(records[row], at) / 32768 : 0;
            if (audio[row * span + at] != wanted)
                cr_assert_fail("record %d, sample %d is wrong", (int)records[row], (int)at);
        }
    }
}

static void *read_all(const collate_tensor *tensor, int64_t count) {
    void *values = calloc((size_t)count + 1, 8);
    cr_assert(values);
    OK(collate_tensor_read(tensor, 0, count, values, &error));
    return values;
}

void assert_sample_batch(const collate_batch *batch) {
    const collate_tensor *audio = collate_batch_get(batch, "audio");
    const int64_t *records = collate_batch_get(batch, "record_index")->host;
    const char *const *keys = collate_batch_get(batch, "record_key")->host;
    int64_t rows = audio->shape[0], longest = 0;
    float *values = read_all(audio, rows * audio->shape[1]);
    int64_t *labels = read_all(collate_batch_get(batch, "label"), rows);
    int64_t *lengths = read_all(collate_batch_get(batch, "audio_lengths"), rows);
    assert_sample_audio(values, records, rows, audio->shape[1]);
    for (int64_t i = 0; i < rows; i++) {
        if (labels[i] != records[i] || lengths[i] != sample_length(records[i]) ||
            strtoll(keys[i], NULL, 10) != records[i])
            cr_assert_fail("the label, length or key of record %d is wrong", (int)records[i]);
        longest = lengths[i] > longest ? lengths[i] : longest;
    }
    cr_assert_eq(audio->shape[1], longest);
    free(values);
    free(labels);
    free(lengths);
}

collate_loader *open_loader(const char *path, const collate_options *options) {
    collate_loader *loader;
    char *whole = spell_out(path);
    OK(collate_loader_open(whole, options, &loader, &error));
    free(whole);
    return loader;
}

collate_loader *when_resident(collate_loader *loader) {
    while (!collate_loader_stats(loader)->resident_done)
        usleep(1000);
    OK(collate_loader_seek(loader, 7, 0, &error));
    return loader;
}

collate_batch *next_batch(collate_loader *loader, collate_stream stream) {
    collate_batch *batch;
    collate_status status = collate_loader_next(loader, stream, &batch, &error);
    if (status == COLLATE_END)
        status = collate_loader_next(loader, stream, &batch, &error);
    OK(status);
    return batch;
}

void need_cuda(void) {
#ifdef CUDA_PLUGIN
    setenv("COLLATE_CUDA_PLUGIN", CUDA_PLUGIN, false);
    backend probe;
    OK(backend_open("auto", 0, 0, &probe, &error));
    backend_close(&probe);
    if (probe.device == COLLATE_CPU)
        cr_skip_test("this machine has no GPU");
#else
    cr_skip_test("built without the CUDA toolkit");
#endif
}
