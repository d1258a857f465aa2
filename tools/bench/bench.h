/* The parts of collate-bench. */
#pragma once

#include "base/buffer.h"
#include "common/command.h"
#include "common/json.h"

typedef struct workload workload;

/* NULL if there is none of that name. */
const workload *workload_find(const char *name);
const char *workload_batch_size(const workload *workload);
/* With 0 records, it makes ten times the last-level cache, and at least 1 GiB. */
collate_status workload_write(const workload *workload, int64_t records, const char *folder,
                              collate_error *error);

/* One array of one row that the loader delivered. */
typedef struct {
    int64_t record;
    int64_t count;       /* elements */
    int64_t begin, span; /* in bytes of the batch's output; `span` includes the padding */
    int stored_size, output_size;
} trace_row;

/* The batches of the warm-up, for the copy limit to fill again. */
typedef struct {
    buffer rows; /* trace_row */
    int64_t records, dataset_records;
    int64_t batch_bytes; /* the most */
} trace;

typedef struct {
    const char *path;
    const collate_options *options;
    double seconds, step_seconds;
    int64_t epochs; /* 0 to go by `seconds` */
} bench_plan;

typedef struct {
    collate_stats stats; /* the totals are of the timed part alone */
    double seconds, first_batch_seconds;
    double stalled_seconds, median_wait, wait_99;
    int64_t warm_private_bytes, end_private_bytes, peak_private_bytes;
    double limit; /* records a second */
} bench_result;

/* Fills in all but the limit. The caller frees the trace's rows. */
collate_status bench_measure(const bench_plan *plan, bench_result *result, trace *trace,
                             collate_error *error);
/* Records a second when `threads` threads only copy the traced batches from the mapped files. */
collate_status copy_limit_measure(const char *path, const trace *trace, int threads, double *limit,
                                  collate_error *error);

void report_text(const bench_plan *plan, const bench_result *result);
/* `given` is an object of the flags. */
collate_status report_json(const bench_plan *plan, const bench_result *result, json_t *given,
                           collate_error *error);
