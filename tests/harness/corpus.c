#include "harness/corpus.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/convert.h"
#include "base/size.h"

enum { MOST_VALUES = 72000, BINS = 5, END = -1, SILENT_RECORD = 3 };

typedef enum { SPEECH, NOISE, RESPONSE } sound;

typedef struct {
    const char *name;
    sound sound;
    int rate, channels;
    int64_t lengths[CORPUS_RECORDS + 1];
} clip_set;

/* The longest speech takes several of a convolution's FFTs, and the longest response a large one.
 */
static const clip_set sets[] = {
    {"mono", SPEECH, 16000, 1, {4001, 0, 1, 900, 2, 199, 401, 8345, 561, 2731, 36001, 0, END}},
    {"stereo", SPEECH, 16000, 2, {2500, 0, 1, 700, 2, 333, 1024, 5000, 480, 1601, 9001, 0, END}},
    {"cd", SPEECH, 44100, 1, {9000, 1, 0, 2000, 441, 15001, END}},
    {"studio", SPEECH, 48000, 1, {7001, 2, END}},
    {"phone", SPEECH, 8000, 1, {1500, 1, 80, END}},
    {"noise", NOISE, 16000, 1, {700, 0, 1, 300, 5000, 64, 40000, END}},
    {"wide_noise", NOISE, 44100, 2, {3000, 1, 0, 500, 20000, END}},
    {"rooms", RESPONSE, 16000, 1, {900, 1, 0, 50, 3000, 9000, END}},
    {"wide_rooms", RESPONSE, 48000, 2, {2000, 0, 1, 90, 7000, END}}};

/* Noise, so that no bin is near silence. A response decays from a peak that comes a little late. */
static void make_sound(const clip_set *set, int64_t record, unsigned short *random, float *into) {
    int64_t length = set->lengths[record], peak = length / 8;
    for (int64_t i = 0; i < length * set->channels; i++) {
        int64_t step = i / set->channels;
        double value = erand48(random) - 0.45;
        if (set->sound == RESPONSE && step == peak + i % set->channels)
            value = 0.9;
        else if (set->sound == RESPONSE)
            value *= exp(-5.0 * (double)llabs(step - peak) / (double)length);
        into[i] = record == SILENT_RECORD ? 0 : (float)value;
    }
}

static void add_record(collate_writer *writer, const clip_set *set, int64_t record,
                       unsigned short *random) {
    static const collate_dtype types[] = {COLLATE_INT16, COLLATE_FLOAT32, COLLATE_FLOAT64,
                                          COLLATE_FLOAT16, COLLATE_BFLOAT16};
    static float floats[MOST_VALUES];
    static double samples[2][MOST_VALUES], pitch[MOST_VALUES];
    static uint8_t phones[MOST_VALUES];
    collate_dtype type = types[record % (int64_t)COUNT_OF(types)];
    int64_t length = set->lengths[record], frames = length * 100 / set->rate;
    for (int i = 0; i < 2; i++) {
        make_sound(set, record, random, floats);
        convert_elements(samples[i], type, floats, COLLATE_FLOAT32, length * set->channels, true);
    }
    for (int64_t i = 0; i < frames; i++) {
        pitch[i] = 1 + erand48(random);
        phones[i] = (uint8_t)(1 + (record + i) % 200);
    }
    int64_t speaker = record % CORPUS_CLASSES;
    int16_t tags[] = {(int16_t)speaker, 2, 5};
    float scores[] = {(float)record, 0.5f, -1};
    int ndim = set->channels > 1 ? 2 : 1;
    collate_value values[] = {{"audio", type, ndim, {length, set->channels}, samples[0], set->rate},
                              {"clean", type, ndim, {length, set->channels}, samples[1], set->rate},
                              {"feats", COLLATE_FLOAT32, 2, {frames, BINS}, floats, 0},
                              {"pitch", COLLATE_FLOAT64, 1, {frames}, pitch, 0},
                              {"phones", COLLATE_UINT8, 1, {frames / 2}, phones, 0},
                              {"speaker", COLLATE_INT64, .data = &speaker},
                              {"tags", COLLATE_INT16, 1, {record % 4}, tags, 0},
                              {"scores", COLLATE_FLOAT32, 1, {3}, scores, 0}};
    size_t count = set->sound == SPEECH ? COUNT_OF(values) : 1;
    char key[32];
    snprintf(key, sizeof key, "%s-%d", set->name, (int)record);
    OK(collate_writer_add(writer, &(collate_record){key, values, count}, &error));
}

/* A shard has one type, so each record gets its own. */
static void write_set(const clip_set *set, const char *path) {
    const char *clock = set->sound == SPEECH ? " " CORPUS_CLOCK : "";
    unsigned short random[3] = {1, 2, (unsigned short)(set - sets)};
    collate_writer *writer;
    OK(collate_writer_open(path, options_from("shard_bytes=1%s", clock), &writer, &error));
    for (int64_t record = 0; set->lengths[record] != END; record++)
        add_record(writer, set, record, random);
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
}

void corpus_write(const char *text) {
    for (const clip_set *set = sets; set < sets + COUNT_OF(sets); set++) {
        char mention[32];
        snprintf(mention, sizeof mention, "@%s", set->name);
        char *path = spell_out(mention);
        if (strstr(text, mention) && access(path, F_OK) != 0)
            write_set(set, path);
        free(path);
    }
}
