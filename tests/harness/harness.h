/* What the C tests share. Each test runs in a process of its own. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "collate.h"

extern collate_error error;

#define OK(call) cr_assert_eq(call, COLLATE_OK, "%s: %s", #call, error.message)
#define FAILS(call, status, words)                                                                 \
    do {                                                                                           \
        cr_assert_eq(call, status, "%s: %s", #call, error.message);                                \
        cr_assert(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);      \
    } while (0)

/* A path inside a folder that is removed when the test ends. */
const char *scratch(const char *name);
/* Turns ' into ", for JSON, and @NAME into scratch(NAME). The caller frees it. */
char *spell_out(const char *text);
/* From "name=value name=value", spelled out. The caller destroys them. */
collate_options *options_parse(const char *text);
/* The same, but they last until the test ends. */
collate_options *options_from(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Record i has int16 `audio` of sample_length(i) values sample_value(i, j), and `label` i.
 * The first two have lengths 0 and 1, and a few need more than one piece. */
const char *sample_dataset(int records);
const char *sample_dataset_as(int records, const char *codec);
int64_t sample_length(int64_t record);
int16_t sample_value(int64_t record, int64_t at);
/* Checks a padded float32 batch of those records, given as values on the host. */
void assert_sample_audio(const float *audio, const int64_t *records, int64_t rows, int64_t span);
void assert_sample_batch(const collate_batch *batch);

/* The path is spelled out. */
collate_loader *open_loader(const char *path, const collate_options *options);
/* Waits until the option resident_bytes has loaded all that it will, and goes to epoch 7, so as to
 * drop what was read ahead before. */
collate_loader *when_resident(collate_loader *loader);
/* The next batch, going on into the next epoch. */
collate_batch *next_batch(collate_loader *loader, collate_stream stream);

/* Selects this program's CUDA plug-in, or skips the test if it has none or no GPU. */
void need_cuda(void);

/* Of the library's own calls to malloc and its kin. */
int64_t allocations_so_far(void);
/* Makes that one fail, counting from 1 at the next; 0 for none. */
void fail_allocation(int64_t nth);
