#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/machine.h"
#include "bench/bench.h"

static double per_second(const bench_result *result, double amount) {
    return amount / result->seconds;
}

static double rate_of(const bench_result *result) {
    return per_second(result, (double)result->stats.records);
}

static double padding_share(const collate_stats *stats) {
    return stats->output_bytes ? (double)stats->padding_bytes / (double)stats->output_bytes : 0;
}

static short_text device_name(int device) {
    short_text name = {"cpu"};
    if (device != COLLATE_CPU)
        snprintf(name.text, sizeof name.text, "cuda:%d", device);
    return name;
}

void report_text(const bench_plan *plan, const bench_result *result) {
    const collate_stats *stats = &result->stats;
    double rate = rate_of(result);
    printf("%" PRId64 " records in %" PRId64 " batches, in %.2f s, on %s with %d workers\n",
           stats->records, stats->batches, result->seconds, device_name(stats->device).text,
           stats->workers);
    printf("  throughput   %.0f records/s", rate);
    if (stats->audio_seconds > 0)
        printf(", %.0f audio seconds/s", per_second(result, stats->audio_seconds));
    printf("\n  bytes        %s/s read, %s/s delivered, of which %.1f%% is padding\n",
           spell_bytes(per_second(result, (double)stats->stored_bytes)).text,
           spell_bytes(per_second(result, (double)stats->output_bytes)).text,
           100 * padding_share(stats));
    if (result->limit > 0)
        printf("  copy limit   %.0f records/s %s; the loader reaches %.0f%%\n", result->limit,
               stats->device == COLLATE_CPU ? "from mapped files" : "from pinned memory",
               100 * rate / result->limit);
    if (stats->resident_bytes > 0)
        printf("  resident     %s, which had %.1f%% of the records\n",
               spell_bytes((double)stats->resident_bytes).text, 100 * stats->resident_hit_rate);
    printf("  waiting      %.3f ms median, %.3f ms at the 99th percentile\n",
           1e3 * result->median_wait, 1e3 * result->wait_99);
    if (plan->step_seconds > 0)
        printf("  stalled      %.3f s, %.2f%% of the time, with steps of %g ms\n",
               result->stalled_seconds, 100 * per_second(result, result->stalled_seconds),
               1e3 * plan->step_seconds);
    printf("  first batch  %.1f ms from the start of the open\n",
           1e3 * result->first_batch_seconds);
    printf("  memory       %s private at the peak; the ring has room for %s\n",
           spell_bytes((double)result->peak_private_bytes).text,
           spell_bytes((double)stats->ring_bytes).text);
}

/* Appends what follows the colon on the first line that starts with `key`. */
static void append_value(json_t *list, const char *path, const char *key) {
    FILE *file = fopen(path, "re");
    char line[256];
    while (file && fgets(line, sizeof line, file)) {
        const char *colon = strchr(line, ':');
        if (colon && strncmp(line, key, strlen(key)) == 0) {
            line[strcspn(line, "\n")] = '\0';
            json_array_append_new(list, json_lenient_string(colon + strspn(colon, ": \t")));
            break;
        }
    }
    if (file)
        fclose(file);
}

static json_t *describe_hardware(void) {
    json_t *processor = json_array(), *gpus = json_array();
    append_value(processor, "/proc/cpuinfo", "model name");
    glob_t found = {0};
    if (glob("/proc/driver/nvidia/gpus/*/information", 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            append_value(gpus, found.gl_pathv[i], "Model");
    globfree(&found);
    json_t *hardware = json_pack("{sO? si sb sI so}", "cpu", json_array_get(processor, 0), "cores",
                                 machine_cores(), "avx2", machine_has_avx2(), "memory_bytes",
                                 (json_int_t)machine_memory(), "gpus", gpus);
    json_decref(processor);
    return hardware;
}

static json_t *describe_run(const bench_plan *plan, json_t *given) {
    return json_pack("{ss ss so so sO}", "version", collate_version(), "commit", COLLATE_COMMIT,
                     "hardware", describe_hardware(), "dataset", json_lenient_string(plan->path),
                     "options", given);
}

/* Takes `report` over and gives it back, or NULL if memory ran out. */
static json_t *add_figures(json_t *report, const bench_result *result) {
    const collate_stats *stats = &result->stats;
    const struct {
        const char *name;
        json_t *value;
    } figures[] = {
        {"device", json_string(device_name(stats->device).text)},
        {"workers", json_integer(stats->workers)},
        {"records", json_integer(stats->records)},
        {"batches", json_integer(stats->batches)},
        {"seconds", json_real(result->seconds)},
        {"records_per_second", json_real(rate_of(result))},
        {"audio_seconds_per_second", json_real(per_second(result, stats->audio_seconds))},
        {"stored_bytes_per_second", json_real(per_second(result, (double)stats->stored_bytes))},
        {"output_bytes_per_second", json_real(per_second(result, (double)stats->output_bytes))},
        {"padding_share", json_real(padding_share(stats))},
        {"limit_records_per_second", result->limit > 0 ? json_real(result->limit) : json_null()},
        {"median_wait_seconds", json_real(result->median_wait)},
        {"p99_wait_seconds", json_real(result->wait_99)},
        {"stalled_seconds", json_real(result->stalled_seconds)},
        {"first_batch_seconds", json_real(result->first_batch_seconds)},
        {"resident_hit_rate", json_real(stats->resident_hit_rate)},
        {"ring_bytes", json_integer(stats->ring_bytes)},
        {"warm_private_bytes", json_integer(result->warm_private_bytes)},
        {"end_private_bytes", json_integer(result->end_private_bytes)},
        {"peak_private_bytes", json_integer(result->peak_private_bytes)}};
    int failed = 0;
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        failed |= json_object_set_new(report, figures[i].name, figures[i].value);
    if (failed)
        json_decref(report);
    return failed ? NULL : report;
}

static collate_status print_report(json_t *report, collate_error *error) {
    TRY(json_print(report, JSON_INDENT(2) | JSON_REAL_PRECISION(6), error));
    putchar('\n');
    return COLLATE_OK;
}

collate_status report_json(const bench_plan *plan, const bench_result *result, json_t *given,
                           collate_error *error) {
    return print_report(add_figures(describe_run(plan, given), result), error);
}

typedef struct {
    int ranks, slowest;
    double rate, slowest_rate; /* records a second */
} totals;

static totals add_up(const bench_plan *plan, const collate_bytes *results) {
    totals all = {.ranks = collate_group_member(plan->group)->world_size};
    for (int rank = 0; rank < all.ranks; rank++) {
        double rate = rate_of(results[rank].data);
        all.rate += rate;
        if (rank == 0 || rate < all.slowest_rate) {
            all.slowest = rank;
            all.slowest_rate = rate;
        }
    }
    return all;
}

collate_status report_ranks_text(const bench_plan *plan, const collate_bytes *results,
                                 collate_error *error) {
    const char *summary;
    TRY(collate_group_summary(plan->group, &summary, error));
    printf("%s\n\n  rank  device   workers   records/s  99%% wait, ms%s\n", summary,
           plan->step_seconds > 0 ? "  stalled" : "");
    totals all = add_up(plan, results);
    for (int rank = 0; rank < all.ranks; rank++) {
        const bench_result *result = results[rank].data;
        printf("  %4d  %-8s %7d %11.0f %13.3f", rank, device_name(result->stats.device).text,
               result->stats.workers, rate_of(result), 1e3 * result->wait_99);
        if (plan->step_seconds > 0)
            printf(" %7.2f%%", 100 * per_second(result, result->stalled_seconds));
        putchar('\n');
    }
    printf("\n  total    %.0f records/s\n  slowest  rank %d, at %.0f%% of the mean\n", all.rate,
           all.slowest, 100 * all.slowest_rate * all.ranks / all.rate);
    return COLLATE_OK;
}

collate_status report_ranks_json(const bench_plan *plan, const collate_bytes *results,
                                 json_t *given, collate_error *error) {
    const char *summary;
    TRY(collate_group_summary(plan->group, &summary, error));
    totals all = add_up(plan, results);
    json_t *report = describe_run(plan, given), *ranks = json_array();
    int failed = 0;
    for (int rank = 0; rank < all.ranks; rank++)
        failed |= json_array_append_new(
            ranks, add_figures(json_pack("{si}", "rank", rank), results[rank].data));
    failed |= json_object_update_new(
        report,
        json_pack("{so sf si so}", "group", json_lenient_string(summary), "records_per_second",
                  all.rate, "slowest_rank", all.slowest, "ranks", ranks));
    if (failed)
        json_decref(report);
    return print_report(failed ? NULL : report, error);
}
