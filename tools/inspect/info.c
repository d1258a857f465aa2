#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "common/json.h"
#include "inspect/inspect.h"

enum { CLASSES_SHOWN = 12 };

typedef struct {
    double seconds;
    int lowest_rate, highest_rate;
} audio_totals;

/* Where the field has no rate, its records may have their own. */
static audio_totals measure(const collate_dataset *dataset, size_t position) {
    const collate_field *field = collate_dataset_field(dataset, position);
    int rate = field->sample_rate;
    audio_totals totals = {rate ? (double)field->total_length / rate : 0, rate, rate};
    collate_value value;
    for (int64_t i = 0; field->is_audio && !rate &&
                        collate_dataset_peek(dataset, i, position, &value) && value.sample_rate;
         i++) {
        totals.seconds += (double)value.shape[0] / value.sample_rate;
        totals.lowest_rate =
            i ? (int)size_min(totals.lowest_rate, value.sample_rate) : value.sample_rate;
        totals.highest_rate = (int)size_max(totals.highest_rate, value.sample_rate);
    }
    return totals;
}

static json_t *describe_field(const collate_field *field, audio_totals totals) {
    json_t *shape = json_array(), *classes = json_array();
    int failed = 0;
    for (int i = 0; i < field->ndim; i++)
        failed |= json_array_append_new(shape, i ? json_integer(field->shape[i]) : json_null());
    for (size_t i = 0; i < field->class_count; i++)
        failed |= json_array_append_new(classes, json_lenient_string(field->classes[i]));
    json_t *entry = json_pack(
        "{ss so sI sI sb si sf so so}", "dtype", collate_dtype_name(field->dtype), "shape", shape,
        "longest", (json_int_t)field->shape[0], "total_length", (json_int_t)field->total_length,
        "audio", field->is_audio, "sample_rate", field->sample_rate, "seconds", totals.seconds,
        "classes", classes, "rate", field->has_rate ? json_real(field->rate) : json_null());
    if (!failed)
        return entry;
    json_decref(entry);
    return NULL;
}

static collate_status print_json(const collate_dataset *dataset, collate_error *error) {
    const collate_summary *summary = collate_dataset_summary(dataset);
    json_t *fields = json_object();
    const collate_field *field;
    for (size_t i = 0; (field = collate_dataset_field(dataset, i)); i++) {
        if (json_object_set_new(fields, field->name, describe_field(field, measure(dataset, i))) !=
            0) {
            json_decref(fields);
            return FAIL_MEMORY(error);
        }
    }
    json_t *audio = summary->audio_field ? json_lenient_string(summary->audio_field) : json_null();
    TRY(json_print(json_pack("{si sI sI sI so so ss}", "format_version", summary->format_version,
                             "records", (json_int_t)summary->records, "shards",
                             (json_int_t)summary->shards, "bytes", (json_int_t)summary->bytes,
                             "fields", fields, "audio_field", audio, "codec", summary->codec),
                   JSON_INDENT(2), error));
    putchar('\n');
    return COLLATE_OK;
}

/* `main_audio` is NULL unless there are several audio fields to tell it from. */
static void print_field(const collate_field *field, audio_totals totals, int name_width,
                        int64_t records, const char *main_audio) {
    printf("  %-*s  %s", name_width, text_escaped(field->name).text,
           collate_dtype_name(field->dtype));
    double mean = (double)field->total_length / (double)records;
    if (field->ndim > 0) {
        printf(" [T");
        for (int i = 1; i < field->ndim; i++)
            printf(", %" PRId64, field->shape[i]);
        printf("], T %.1f on average and %" PRId64 " at most", mean, field->shape[0]);
    }
    if (totals.lowest_rate < totals.highest_rate)
        printf("; %s of audio at %d to %d Hz", spell_seconds(totals.seconds).text,
               totals.lowest_rate, totals.highest_rate);
    else if (field->is_audio && totals.lowest_rate > 0)
        printf("; %s of audio at %d Hz", spell_seconds(totals.seconds).text, totals.lowest_rate);
    else if (field->is_audio)
        printf("; audio at an unknown rate");
    if (main_audio && strcmp(field->name, main_audio) == 0)
        printf("; the main audio field");
    if (field->has_rate && field->rate == 0)
        printf("; does not run along time");
    else if (field->has_rate)
        printf("; %.10g rows a second", field->rate);
    if (field->class_count > 0)
        printf("; %zu classes:", field->class_count);
    for (size_t i = 0; i < field->class_count && i < CLASSES_SHOWN; i++)
        printf("%s %s", i ? "," : "", text_escaped(field->classes[i]).text);
    puts(field->class_count > CLASSES_SHOWN ? ", ..." : "");
}

static void print_text(const collate_dataset *dataset, const char *path) {
    const collate_summary *summary = collate_dataset_summary(dataset);
    printf("%s: %" PRId64 " records, %s", text_escaped(path).text, summary->records,
           spell_bytes((double)summary->bytes).text);
    if (summary->format_version > 0)
        printf(" in %" PRId64 " shard%s, format version %d", summary->shards,
               summary->shards == 1 ? "" : "s", summary->format_version);
    if (strcmp(summary->codec, "raw") != 0)
        printf(", codec %s", summary->codec);
    putchar('\n');
    const collate_field *field;
    size_t name_width = 0, audio_fields = 0;
    for (size_t i = 0; (field = collate_dataset_field(dataset, i)); i++) {
        if (strlen(field->name) > name_width)
            name_width = strlen(field->name);
        audio_fields += field->is_audio;
    }
    const char *main_audio = audio_fields > 1 ? summary->audio_field : NULL;
    for (size_t i = 0; (field = collate_dataset_field(dataset, i)); i++)
        print_field(field, measure(dataset, i), (int)name_width, summary->records, main_audio);
}

collate_status inspect_info(const inspection *inspection, collate_error *error) {
    collate_dataset *dataset;
    TRY(collate_dataset_open(inspection->path, inspection->options, &dataset, error));
    collate_status status = COLLATE_OK;
    if (inspection->json)
        status = print_json(dataset, error);
    else
        print_text(dataset, inspection->path);
    collate_dataset_close(dataset);
    return status;
}
