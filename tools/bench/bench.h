/* The parts of collate-bench. */
#pragma once

#include <limits.h>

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
    int64_t epochs;       /* 0 to go by `seconds` */
    collate_group *group; /* NULL for one process */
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
/* The same for a group, on its main rank. `results` has each rank's bench_result. */
collate_status report_ranks_text(const bench_plan *plan, const collate_bytes *results,
                                 collate_error *error);
collate_status report_ranks_json(const bench_plan *plan, const collate_bytes *results,
                                 json_t *given, collate_error *error);

/* `*group` is NULL unless a launcher started several ranks. Close it after a failure too. */
collate_status ranks_join(const collate_options *options, collate_group **group,
                          collate_error *error);
/* An all-gather of one size. */
collate_status ranks_gather(collate_group *group, const void *data, size_t size,
                            const collate_bytes **parts, collate_error *error);
/* The next three take a NULL group. This one waits for all ranks, and fails if any has failed. */
collate_status ranks_agree(collate_group *group, collate_status status, collate_error *error);
bool ranks_leads_node(const collate_group *group);
/* Gives each rank the `folder` of the rank that leads its node. */
collate_status ranks_share_folder(collate_group *group, char folder[PATH_MAX],
                                  collate_error *error);
