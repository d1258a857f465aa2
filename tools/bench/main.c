/* collate-bench: throughput and waiting time, against the machine's copy limit. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "bench/bench.h"

typedef struct {
    bench_plan plan;
    const workload *workload;
    int64_t records;
    const char *keep;
    bool json;
    json_t *given;
} request;

static const command_flag flags[] = {
    {"workload", 0, "NAME",
     "With no dataset, make this one: wave (the default), feats, short, clips, noises or "
     "responses."},
    {"records", 0, "N", "Its size. Default: ten times the last-level cache, and at least 1 GiB."},
    {"keep", 0, "FOLDER",
     "Make it in FOLDER, and leave it there. Default: in TMPDIR, and remove it."},
    {"seconds", 0, "S", "How long to measure, after a warm-up of at most as long. Default: 3."},
    {"epochs", 0, "N", "Measure N whole epochs instead, after one of warm-up."},
    {"step-ms", 0, "MS", "Hold each batch this long, as a trainer would, and report the stalls."},
    {"json", 0, NULL, "Print JSON, with the commit, the hardware and the options."},
    {0}};

static collate_status parse_time(const char *flag, const char *text, double unit, double *seconds,
                                 collate_error *error) {
    if (!text_to_double(text, seconds) || !(*seconds >= 0 && *seconds < 1e9))
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "--%s: expected a time, not \"%s\"", flag, text);
    *seconds *= unit;
    return COLLATE_OK;
}

/* A flag that is repeated, as per-field options are, becomes a list. */
static collate_status remember(json_t *given, const char *name, const char *value,
                               collate_error *error) {
    json_t *old = json_object_get(given, name), *text = json_lenient_string(value);
    int failed = json_is_array(old)
                     ? json_array_append_new(old, text)
                     : json_object_set_new(given, name, old ? json_pack("[Oo]", old, text) : text);
    return failed ? FAIL_MEMORY(error) : COLLATE_OK;
}

static collate_status on_flag(void *context, const char *name, const char *value,
                              collate_error *error) {
    request *request = context;
    TRY(remember(request->given, name, value, error));
    request->json |= strcmp(name, "json") == 0;
    if (strcmp(name, "keep") == 0)
        request->keep = value;
    if (strcmp(name, "workload") == 0)
        request->workload = workload_find(value);
    if (!request->workload)
        return FAIL(
            error, COLLATE_ERROR_ARGUMENT,
            "--workload: expected wave, feats, short, clips, noises or responses, not \"%s\"",
            value);
    if (strcmp(name, "records") == 0)
        return command_integer(name, value, 1, INT32_MAX, &request->records, error);
    if (strcmp(name, "epochs") == 0)
        return command_integer(name, value, 1, INT32_MAX, &request->plan.epochs, error);
    if (strcmp(name, "seconds") == 0)
        return parse_time(name, value, 1, &request->plan.seconds, error);
    if (strcmp(name, "step-ms") == 0)
        return parse_time(name, value, 1e-3, &request->plan.step_seconds, error);
    return COLLATE_OK;
}

static const command bench = {
    "collate-bench",
    "Usage: collate-bench [DATASET] [options]\n\n"
    "Measures the loader beside the machine's copy limit. Unless an "
    "option says otherwise, a batch\n"
    "has 32 records, or 256 in the workload short. Under a launcher, all ranks measure at once\n"
    "and rank 0 prints one report.\n",
    flags, COLLATE_FOR_LOADER | COLLATE_FOR_GROUP, on_flag};

static collate_status measure_limit(const bench_plan *plan, const trace *trace,
                                    bench_result *result, collate_error *error) {
    const collate_stats *stats = &result->stats;
    /* Neither limit holds for resident records, nor the CPU's for fields that are only computed. */
    if (stats->stored_bytes == 0 || stats->resident_hits > 0 ||
        (stats->device == COLLATE_CPU && trace->rows.size == 0))
        return COLLATE_OK;
    /* It maps the files of one dataset, so a list or a glob has none. */
    if (stats->device == COLLATE_CPU && access(plan->path, F_OK) != 0)
        return COLLATE_OK;
    if (stats->device == COLLATE_CPU)
        return copy_limit_measure(plan->path, trace, stats->workers, &result->limit, error);
    TRY(collate_device_upload_rate(stats->device, &result->limit, error));
    result->limit *= (double)stats->records / (double)stats->stored_bytes;
    return COLLATE_OK;
}

static collate_status report_ranks(const request *request, const bench_result *own,
                                   collate_error *error) {
    const bench_plan *plan = &request->plan;
    const collate_bytes *results;
    TRY(ranks_gather(plan->group, own, sizeof *own, &results, error));
    if (!collate_group_is_main(plan->group))
        return COLLATE_OK;
    return request->json ? report_ranks_json(plan, results, request->given, error)
                         : report_ranks_text(plan, results, error);
}

static collate_status measure(const request *request, collate_error *error) {
    bench_result result = {0};
    trace trace = {0};
    collate_status status = bench_measure(&request->plan, &result, &trace, error);
    if (status == COLLATE_OK && !request->plan.group)
        status = measure_limit(&request->plan, &trace, &result, error);
    buffer_free(&trace.rows);
    TRY(status);
    if (request->plan.group)
        return report_ranks(request, &result, error);
    if (request->json)
        return report_json(&request->plan, &result, request->given, error);
    report_text(&request->plan, &result);
    return COLLATE_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static collate_status write_workload(void *context, collate_error *error) {
    const request *request = context;
    return workload_write(request->workload, request->records, request->plan.path, error);
}

/* Every node sees the folder. */
static collate_status measure_kept_workload(request request, collate_error *error) {
    collate_group *group = request.plan.group;
    request.plan.path = request.keep;
    TRY(group ? collate_group_run_once(group, write_workload, &request, error)
              : write_workload(&request, error));
    return measure(&request, error);
}

/* Each node makes its own. */
static collate_status measure_scratch_workload(request request, collate_error *error) {
    collate_group *group = request.plan.group;
    char scratch[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/collate-bench-XXXXXX", temporary ? temporary : "/tmp");
    request.plan.path = scratch;
    bool is_made = ranks_leads_node(group) && mkdtemp(scratch);
    collate_status status = COLLATE_OK;
    if (ranks_leads_node(group))
        status = is_made ? write_workload(&request, error)
                         : FAIL_ERRNO(error, "cannot create %s", scratch);
    status = ranks_agree(group, status, error);
    if (status == COLLATE_OK)
        status = ranks_share_folder(group, scratch, error);
    if (status == COLLATE_OK)
        status = measure(&request, error);
    if (is_made && nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0)
        fprintf(stderr, "%s: warning: cannot remove %s\n", bench.name, text_escaped(scratch).text);
    return status;
}

static collate_status default_batch_size(request *request, collate_options *options,
                                         collate_error *error) {
    if (command_has_batch_size(options))
        return COLLATE_OK;
    const char *size = workload_batch_size(request->workload);
    TRY(collate_options_set(options, "batch_size", size, error));
    return remember(request->given, "batch_size", size, error);
}

static int run(request *request, const command_line *line) {
    bool makes_workload =
        request->keep || request->records || json_object_get(request->given, "workload");
    if (line->operand_count + makes_workload > 1)
        return command_misuse(&bench, "expected one dataset, or else a workload to make");
    request->plan.options = line->options;
    request->plan.path = line->operand_count ? line->operands[0] : NULL;
    collate_error error;
    collate_status status = default_batch_size(request, line->options, &error);
    if (status == COLLATE_OK)
        status = ranks_join(line->options, &request->plan.group, &error);
    if (status == COLLATE_OK)
        status = request->plan.path ? measure(request, &error)
                 : request->keep    ? measure_kept_workload(*request, &error)
                                    : measure_scratch_workload(*request, &error);
    if (status == COLLATE_OK && request->plan.group)
        status = collate_group_finish(request->plan.group, &error);
    collate_group_close(request->plan.group);
    return command_finish(&bench, status, &error);
}

int main(int argc, char **argv) {
    request request = {
        .plan.seconds = 3, .workload = workload_find("wave"), .given = json_object()};
    command_line line;
    int exit_status;
    if (command_parse(&bench, argc, argv, &request, &line, &exit_status))
        exit_status = run(&request, &line);
    collate_options_destroy(line.options);
    json_decref(request.given);
    return exit_status;
}
