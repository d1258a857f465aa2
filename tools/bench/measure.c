/* Running the loader as a trainer would: a warm-up of at most one epoch, then the timed part. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/machine.h"
#include "base/size.h"
#include "bench/bench.h"

/* Waits are counted in bins 2% apart from 10 ns up, so that a long run takes no more memory. */
enum { WAIT_BINS = 1280, MOST_TRACED_RECORDS = 200000 };
#define SHORTEST_WAIT 1e-8
#define BIN_RATIO 1.02

typedef struct {
    const bench_plan *plan;
    collate_dataset *dataset;
    collate_loader *loader;
    bench_result *result;
    int64_t waits[WAIT_BINS];
} run;

/* Anonymous memory only: mapped files are the page cache's, and shared between ranks. */
static int64_t sample_memory(bench_result *result) {
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    int64_t bytes = 0;
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "RssAnon:", 8) == 0)
            bytes = strtoll(line + 8, NULL, 10) * 1024;
    if (status)
        fclose(status);
    result->peak_private_bytes = size_max(result->peak_private_bytes, bytes);
    return bytes;
}

/* A batch counts as received once an element of each array has been read back. */
static collate_status receive(run *run, collate_batch **batch, collate_error *error) {
    TRY(collate_loader_next(run->loader, COLLATE_NO_STREAM, batch, error));
    const collate_tensor *tensor;
    for (size_t i = 0; (tensor = collate_batch_at(*batch, i)); i++) {
        int64_t total = size_product(tensor->shape, tensor->ndim);
        uint64_t last;
        if (tensor->dtype != COLLATE_TEXT && total > 0 &&
            (!tensor->host || tensor->device == COLLATE_CPU))
            TRY(collate_tensor_read(tensor, total - 1, 1, &last, error));
    }
    return COLLATE_OK;
}

static collate_status trace_field(const collate_batch *batch, const collate_field *field,
                                  trace *trace, int64_t *begin, collate_error *error) {
    char name[1024];
    snprintf(name, sizeof name, "%s_lengths", field->name);
    const collate_tensor *array = collate_batch_get(batch, field->name);
    const collate_tensor *lengths = collate_batch_get(batch, name);
    if (field->ndim == 0 || !array || !lengths)
        return COLLATE_OK;
    const int64_t *records = collate_batch_get(batch, "record_index")->host;
    int64_t rows = lengths->shape[0], width = size_product(field->shape + 1, field->ndim - 1);
    bool packed = array->ndim == field->ndim;
    for (int64_t i = 0; i < rows; i++) {
        trace_row row = {.record = records[i],
                         .count = ((const int64_t *)lengths->host)[i] * width,
                         .begin = *begin,
                         .stored_size = (int)collate_dtype_size(field->dtype),
                         .output_size = (int)collate_dtype_size(array->dtype)};
        row.span =
            (packed ? row.count : size_product(array->shape, array->ndim) / rows) * row.output_size;
        *begin += row.span;
        TRY(buffer_append(&trace->rows, &row, sizeof row, error));
    }
    *begin = size_round_up(*begin, 64);
    return COLLATE_OK;
}

static collate_status trace_batch(const run *run, const collate_batch *batch, trace *trace,
                                  collate_error *error) {
    const collate_field *field;
    int64_t bytes = 0;
    for (size_t i = 0; (field = collate_dataset_field(run->dataset, i)); i++)
        TRY(trace_field(batch, field, trace, &bytes, error));
    trace->records += collate_batch_get(batch, "record_index")->shape[0];
    trace->batch_bytes = size_max(trace->batch_bytes, bytes);
    return COLLATE_OK;
}

static collate_status warm_up(run *run, double opened, trace *trace, collate_error *error) {
    collate_status status = COLLATE_OK;
    do {
        collate_batch *batch;
        status = receive(run, &batch, error);
        if (trace->records == 0)
            run->result->first_batch_seconds = machine_seconds() - opened;
        if (status == COLLATE_OK && trace->records < MOST_TRACED_RECORDS)
            status = trace_batch(run, batch, trace, error);
        collate_batch_release(batch);
    } while (status == COLLATE_OK &&
             (run->plan->epochs || machine_seconds() - opened < run->plan->seconds));
    while (status >= COLLATE_OK && !collate_loader_stats(run->loader)->resident_done)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    run->result->warm_private_bytes = sample_memory(run->result);
    return status == COLLATE_END ? COLLATE_OK : status;
}

static void note_wait(run *run, double seconds) {
    double bin = log(fmax(seconds, SHORTEST_WAIT) / SHORTEST_WAIT) / log(BIN_RATIO);
    run->waits[(int)fmin(bin, WAIT_BINS - 1)]++;
    run->result->stalled_seconds += seconds;
}

static double wait_quantile(const run *run, double share) {
    int bin = 0;
    for (int64_t seen = run->waits[0]; bin < WAIT_BINS - 1; seen += run->waits[++bin])
        if ((double)seen >= share * (double)run->result->stats.batches)
            break;
    return SHORTEST_WAIT * pow(BIN_RATIO, bin + 0.5);
}

static collate_status take_step(run *run, collate_error *error) {
    collate_batch *batch;
    double start = machine_seconds(), step = run->plan->step_seconds;
    collate_status status = receive(run, &batch, error);
    if (status == COLLATE_OK)
        note_wait(run, machine_seconds() - start);
    if (status == COLLATE_OK && step > 0)
        nanosleep(&(struct timespec){(time_t)step, (long)(fmod(step, 1) * 1e9)}, NULL);
    collate_batch_release(batch);
    return status;
}

static collate_status run_timed(run *run, collate_error *error) {
    bench_result *result = run->result;
    const collate_stats *now = collate_loader_stats(run->loader), before = *now;
    double start = machine_seconds(), sampled = start;
    int64_t epochs = 0;
    do {
        collate_status status = take_step(run, error);
        if (status < 0)
            return status;
        epochs += status == COLLATE_END;
        result->seconds = machine_seconds() - start;
        if (start + result->seconds - sampled > 0.1) {
            sample_memory(result);
            sampled = start + result->seconds;
        }
    } while (run->plan->epochs
                 ? epochs < run->plan->epochs
                 : result->seconds < run->plan->seconds || now->batches == before.batches);

    result->stats = *now;
    result->stats.batches -= before.batches;
    result->stats.records -= before.records;
    result->stats.stored_bytes -= before.stored_bytes;
    result->stats.output_bytes -= before.output_bytes;
    result->stats.padding_bytes -= before.padding_bytes;
    result->stats.audio_seconds -= before.audio_seconds;
    result->stats.resident_hits -= before.resident_hits;
    result->stats.resident_hit_rate =
        (double)result->stats.resident_hits / (double)result->stats.records;
    result->median_wait = wait_quantile(run, 0.5);
    result->wait_99 = wait_quantile(run, 0.99);
    result->end_private_bytes = sample_memory(result);
    return COLLATE_OK;
}

static collate_status prepare(run *run, trace *trace, collate_error *error) {
    const bench_plan *plan = run->plan;
    TRY(collate_dataset_open(plan->path, plan->options, &run->dataset, error));
    trace->dataset_records = collate_dataset_summary(run->dataset)->records;
    double opened = machine_seconds();
    TRY(collate_loader_open(plan->path, plan->options, &run->loader, error));
    if (collate_loader_stats(run->loader)->steps == 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "these options leave no batch to measure");
    return warm_up(run, opened, trace, error);
}

static collate_status measure(run *run, trace *trace, collate_error *error) {
    collate_group *group = run->plan->group;
    TRY(ranks_agree(group, prepare(run, trace, error), error));
    return ranks_agree(group, run_timed(run, error), error);
}

collate_status bench_measure(const bench_plan *plan, bench_result *result, trace *trace,
                             collate_error *error) {
    run run = {.plan = plan, .result = result};
    collate_status status = measure(&run, trace, error);
    collate_loader_close(run.loader);
    collate_dataset_close(run.dataset);
    return status;
}
