/* The synthetic datasets of docs/performance.md. The same arguments give the same records. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "bench/bench.h"

enum { RATE = 16000, LONGEST = 30 * RATE, BINS = 80, MOST_TOKENS = 512, NOISE = 4 * LONGEST };
enum { NOISE_SAMPLES = 10 * RATE, RESPONSE_SAMPLES = RATE / 2 };

/* Records are windows of one long run of noise, which is quicker than drawing every value. */
typedef struct {
    unsigned short random[3];
    float floats[NOISE];
    int16_t samples[NOISE];
    int16_t response[RESPONSE_SAMPLES];
    int64_t tokens[2 * MOST_TOKENS];
    int64_t label;
    float weight;
} source;

struct workload {
    const char *name, *batch_size;
    size_t (*draw)(source *source, collate_value *values);
    int64_t mean_bytes;
};

static int64_t draw_below(source *source, int64_t bound) {
    return (int64_t)(erand48(source->random) * (double)bound);
}

/* Like read speech: most utterances near 14 s, and a flat share of shorter ones. */
static double draw_seconds(source *source) {
    double a = erand48(source->random), b = erand48(source->random);
    if (erand48(source->random) >= 0.78)
        return 1.4 + a * (11 - 1.4);
    return fmin(14.3 + 1.5 * sqrt(-2 * log(1 - a)) * cos(2 * M_PI * b), 30);
}

static const float *draw_floats(source *source) {
    return source->floats + draw_below(source, NOISE - LONGEST);
}

static collate_value draw_label(source *source) {
    source->label = 1 + draw_below(source, 35);
    return (collate_value){"label", COLLATE_INT64, .data = &source->label};
}

static size_t draw_wave(source *source, collate_value *values) {
    int64_t samples = (int64_t)(draw_seconds(source) * RATE);
    values[0] = (collate_value){"audio", COLLATE_FLOAT32, 1, {samples}, draw_floats(source), RATE};
    values[1] =
        (collate_value){"fft_mag", COLLATE_FLOAT32, 1, {samples / 2 + 1}, draw_floats(source), 0};
    values[2] = draw_label(source);
    return 3;
}

static size_t draw_feats(source *source, collate_value *values) {
    double seconds = draw_seconds(source);
    const int64_t *tokens = source->tokens + draw_below(source, MOST_TOKENS);
    source->weight = *draw_floats(source);
    values[0] = (collate_value){
        "feats", COLLATE_FLOAT32, 2, {(int64_t)(seconds * 100), BINS}, draw_floats(source), 0};
    values[1] = (collate_value){"label", COLLATE_INT64, 1, {(int64_t)(seconds * 14)}, tokens, 0};
    values[2] = (collate_value){"weight", COLLATE_FLOAT32, .data = &source->weight};
    return 3;
}

static size_t draw_short(source *source, collate_value *values) {
    int64_t samples = RATE * 3 / 10 + draw_below(source, RATE * 7 / 10 + 1);
    const int16_t *start = source->samples + draw_below(source, NOISE - LONGEST);
    values[0] = (collate_value){"audio", COLLATE_INT16, 1, {samples}, start, RATE};
    values[1] = draw_label(source);
    return 2;
}

static size_t draw_clip(source *source, collate_value *values) {
    int64_t samples = (int64_t)(draw_seconds(source) * RATE);
    const int16_t *start = source->samples + draw_below(source, NOISE - LONGEST);
    values[0] = (collate_value){"audio", COLLATE_INT16, 1, {samples}, start, RATE};
    values[1] = draw_label(source);
    return 2;
}

static size_t draw_noise(source *source, collate_value *values) {
    const int16_t *start = source->samples + draw_below(source, NOISE - LONGEST);
    values[0] = (collate_value){"audio", COLLATE_INT16, 1, {NOISE_SAMPLES}, start, RATE};
    return 1;
}

/* The direct sound within 10 ms, and then echoes that fall by 60 dB. */
static size_t draw_response(source *source, collate_value *values) {
    const int16_t *echoes = source->samples + draw_below(source, NOISE - LONGEST);
    int64_t delay = draw_below(source, RATE / 100);
    memset(source->response, 0, sizeof source->response);
    source->response[delay] = INT16_MAX;
    for (int64_t i = delay + 1; i < RESPONSE_SAMPLES; i++)
        source->response[i] = (int16_t)(echoes[i] * pow(1e-3, (double)i / RESPONSE_SAMPLES));
    values[0] =
        (collate_value){"audio", COLLATE_INT16, 1, {RESPONSE_SAMPLES}, source->response, RATE};
    return 1;
}

static const workload workloads[] = {
    {"clips", "32", draw_clip, 400000},   {"wave", "32", draw_wave, 1200000},
    {"feats", "32", draw_feats, 400000},  {"short", "256", draw_short, 20800},
    {"noises", "32", draw_noise, 320000}, {"responses", "32", draw_response, 16000}};

const workload *workload_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(name, workloads[i].name) == 0)
            return &workloads[i];
    return NULL;
}

const char *workload_batch_size(const workload *workload) {
    return workload->batch_size;
}

static void make_noise(source *source) {
    for (size_t i = 0; i < NOISE; i++) {
        source->floats[i] = (float)(erand48(source->random) - 0.5);
        source->samples[i] = (int16_t)((draw_below(source, 32768) - 16384) | 1);
    }
    for (size_t i = 0; i < COUNT_OF(source->tokens); i++)
        source->tokens[i] = 1 + draw_below(source, 28);
}

collate_status workload_write(const workload *workload, int64_t records, const char *folder,
                              collate_error *error) {
    if (records == 0)
        records = size_max(10 * sysconf(_SC_LEVEL3_CACHE_SIZE), 1 << 30) / workload->mean_bytes + 1;
    source *source = calloc(1, sizeof *source);
    if (!source)
        return FAIL_MEMORY(error);
    make_noise(source);
    collate_writer *writer;
    collate_status status = collate_writer_open(folder, NULL, &writer, error);
    for (int64_t i = 0; i < records && status == COLLATE_OK; i++) {
        collate_value values[3];
        collate_record record = {.values = values, .value_count = workload->draw(source, values)};
        status = collate_writer_add(writer, &record, error);
    }
    if (status == COLLATE_OK)
        status = collate_writer_finish(writer, error);
    collate_writer_close(writer);
    free(source);
    return status;
}
