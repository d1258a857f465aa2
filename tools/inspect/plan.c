/* The library's description of an epoch, as it is or for people. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"
#include "common/json.h"
#include "inspect/inspect.h"

enum { BAR_WIDTH = 50 };

static int64_t count_of(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

/* In seconds where the field is audio of a known rate, else in rows. */
static short_text spell_length(const json_t *plan, int64_t length) {
    short_text out;
    int64_t rate = count_of(plan, "sample_rate");
    if (rate > 0)
        snprintf(out.text, sizeof out.text, "%.2f s", (double)length / (double)rate);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64, length);
    return out;
}

static void print_records(const json_t *plan) {
    printf("Records        %" PRId64 " stored, %" PRId64 " too short, %" PRId64 " too long",
           count_of(plan, "records"), count_of(plan, "too_short"), count_of(plan, "too_long"));
    if (count_of(plan, "not_chosen") > 0)
        printf(", %" PRId64 " not chosen", count_of(plan, "not_chosen"));
    putchar('\n');
    const json_t *parts = json_object_get(plan, "datasets"), *part;
    for (size_t i = 0; json_array_size(parts) > 1 && (part = json_array_get(parts, i)); i++)
        printf("               %s: %" PRId64 " an epoch, from %" PRId64 "\n",
               text_escaped(json_string_value(json_object_get(part, "path"))).text,
               count_of(part, "per_epoch"), count_of(part, "kept"));
    printf("Epoch %-8" PRId64 " %" PRId64 " steps at world size %" PRId64 ", with %" PRId64
           " records and %" PRId64 " filler rows\n",
           count_of(plan, "epoch"), count_of(plan, "steps"), count_of(plan, "world_size"),
           count_of(plan, "delivered"), count_of(plan, "fillers"));
}

static void print_batches(const json_t *plan) {
    const json_t *padding = json_object_get(plan, "padding");
    const json_t *use = json_object_get(plan, "budget_use");
    const json_t *largest = json_object_get(plan, "largest_batch");
    if (!json_is_real(padding))
        return;
    printf("Padding        %.1f%% of %s\n", 100 * json_real_value(padding),
           text_escaped(json_string_value(json_object_get(plan, "length_field"))).text);
    if (json_is_real(json_object_get(plan, "label_padding")))
        printf("               %.1f%% of the labels\n",
               100 * json_real_value(json_object_get(plan, "label_padding")));
    if (json_is_real(use))
        printf("Budget         %.1f%% of it holds data\n", 100 * json_real_value(use));
    printf("Imbalance      %.3f (the largest rank's padded size over the mean)\n",
           json_real_value(json_object_get(plan, "imbalance")));
    printf("Largest batch  %" PRId64 " records, %s with padding\n", count_of(largest, "rows"),
           spell_length(plan, count_of(largest, "size")).text);
}

static void print_memory(const json_t *memory) {
    printf("Memory         %s a batch; for each rank ",
           spell_bytes((double)count_of(memory, "batch_bytes")).text);
    if (count_of(memory, "device_bytes") > 0)
        printf("%s on the GPU and ", spell_bytes((double)count_of(memory, "device_bytes")).text);
    printf("%s on the host\n", spell_bytes((double)count_of(memory, "host_bytes")).text);
}

static void print_buckets(const json_t *plan) {
    const json_t *buckets = json_object_get(plan, "buckets"), *bucket;
    if (json_array_size(buckets) < 2)
        return;
    printf("\n%6s %12s %8s %10s %8s\n", "Bucket", "Longest", "Rows", "Records", "Steps");
    for (size_t i = 0; (bucket = json_array_get(buckets, i)); i++)
        printf("%6zu %12s %8" PRId64 " %10" PRId64 " %8" PRId64 "\n", i,
               spell_length(plan, count_of(bucket, "longest")).text, count_of(bucket, "rows"),
               count_of(bucket, "records"), count_of(bucket, "steps"));
}

static void print_histogram(const json_t *plan) {
    const json_t *histogram = json_object_get(plan, "histogram");
    const json_t *counts = json_object_get(histogram, "counts");
    int64_t most = 0, width = count_of(histogram, "width");
    size_t used = 0;
    for (size_t i = 0; i < json_array_size(counts); i++) {
        int64_t count = json_integer_value(json_array_get(counts, i));
        most = size_max(most, count);
        used = count > 0 ? i + 1 : used;
    }
    if (most == 0)
        return;
    printf("\n%12s %10s\n", "Length from", "Records");
    for (size_t i = 0; i < used; i++) {
        int64_t count = json_integer_value(json_array_get(counts, i));
        printf("%12s %10" PRId64 "%s", spell_length(plan, (int64_t)i * width).text, count,
               count ? "  " : "");
        for (int64_t bar = size_ceil_div(count * BAR_WIDTH, most); bar > 0; bar--)
            putchar('#');
        putchar('\n');
    }
}

collate_status inspect_plan(const inspection *inspection, collate_error *error) {
    char *text;
    TRY(collate_plan_describe(inspection->path, inspection->options, &text, error));
    json_t *plan = json_loads(text, 0, NULL);
    free(text);
    if (!plan)
        return FAIL_MEMORY(error);
    if (inspection->json) {
        TRY(json_print(plan, JSON_INDENT(2), error));
        putchar('\n');
        return COLLATE_OK;
    }
    print_records(plan);
    print_batches(plan);
    print_memory(json_object_get(plan, "memory"));
    print_buckets(plan);
    print_histogram(plan);
    json_decref(plan);
    return COLLATE_OK;
}
