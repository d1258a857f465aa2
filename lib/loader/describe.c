/* collate_plan_describe: an epoch's survey as JSON. docs/planning.md lists the members. */
#include <string.h>

#include "base/json_build.h"
#include "loader/batch.h"
#include "loader/resume.h"
#include "loader/survey.h"

/* Throughout, NULL stands for a failed allocation, which json_pack passes on. */

static json_t *ratio(double part, double whole) {
    return whole > 0 ? json_real(part / whole) : json_null();
}

static json_t *describe_shapes(const blueprint *self, int bucket) {
    json_t *shapes = json_object();
    const collate_tensor *tensor = self->shapes + (size_t)bucket * self->array_count;
    for (size_t i = 0; i < self->array_count; i++, tensor++) {
        if (json_object_set_new(shapes, tensor->name, json_numbers(tensor->shape, tensor->ndim))) {
            json_decref(shapes);
            return NULL;
        }
    }
    return shapes;
}

static json_t *describe_buckets(const blueprint *self, const survey *survey) {
    json_t *buckets = json_array();
    int field = self->length.field;
    for (int i = 0; i < self->bounds.count; i++)
        buckets = json_append(
            buckets,
            json_pack("{sI sI sI sI so}", "longest",
                      (json_int_t)(field < 0 ? 0 : blueprint_longest(self, i)[field]), "rows",
                      (json_int_t)self->bounds.rows[i], "records",
                      (json_int_t)survey->bucket_records[i], "steps",
                      (json_int_t)survey->bucket_steps[i], "shapes", describe_shapes(self, i)));
    return buckets;
}

static json_t *describe_datasets(const blueprint *self) {
    const roster *roster = &self->plan.roster;
    json_t *parts = json_array();
    for (int64_t i = 0; i < roster->part_count; i++) {
        const collate_dataset *part =
            self->dataset->parts ? self->dataset->parts[i] : self->dataset;
        parts =
            json_append(parts, json_pack("{so sI sI sI}", "path", json_lenient_string(part->path),
                                         "records", (json_int_t)part->summary.records, "kept",
                                         (json_int_t)roster->parts[i].kept, "per_epoch",
                                         (json_int_t)roster->parts[i].share));
    }
    return parts;
}

static json_t *describe_memory(const batch_spec *spec, int64_t prefetch) {
    int64_t batches = size_mul(batch_bytes(spec), prefetch + HELD_BATCHES);
    int64_t stages = size_mul(spec->stage_bytes, prefetch);
    int64_t both = size_add(size_add(batches, stages), size_mul(spec->resampled_bytes, prefetch));
    return json_pack("{sI sI sI}", "batch_bytes", (json_int_t)batch_bytes(spec), "device_bytes",
                     (json_int_t)(spec->on_host ? 0 : both), "host_bytes",
                     (json_int_t)(spec->on_host ? both : stages));
}

static json_t *describe_epoch(const blueprint *self, const survey *survey, int64_t epoch) {
    const plan_config *config = &self->plan.config;
    double room = (double)survey->steps * (double)config->world_size * (double)config->length.limit;
    return json_pack("{sI sI sI sI sI so so so s{sI sI}}", "epoch", (json_int_t)epoch, "world_size",
                     (json_int_t)config->world_size, "steps", (json_int_t)survey->steps,
                     "delivered", (json_int_t)survey->records, "fillers",
                     (json_int_t)survey->fillers, "padding",
                     ratio(survey->padded_size - survey->real_size, survey->padded_size),
                     "budget_use", ratio(survey->real_size, room), "imbalance",
                     ratio(survey->imbalance, (double)survey->steps), "largest_batch", "rows",
                     (json_int_t)survey->largest_rows, "size", (json_int_t)survey->largest_size);
}

static json_t *describe(const blueprint *self, const survey *survey, int64_t epoch,
                        int64_t prefetch) {
    const roster *roster = &self->plan.roster;
    const collate_field *field =
        self->length.field < 0 ? NULL : &self->spec.fields[self->length.field];
    json_t *root = describe_epoch(self, survey, epoch);
    json_t *rest = json_pack(
        "{sI sI sI ss? si so so so s{sI so}}", "records", (json_int_t)roster->stored, "too_short",
        (json_int_t)roster->too_short, "too_long", (json_int_t)roster->too_long, "length_field",
        field ? field->name : NULL, "sample_rate", field ? field->sample_rate : 0, "memory",
        describe_memory(&self->spec, prefetch), "datasets", describe_datasets(self), "buckets",
        describe_buckets(self, survey), "histogram", "width", (json_int_t)survey->bin_width,
        "counts", json_numbers(survey->bins, field ? SURVEY_BINS : 0));
    int failed = json_object_update(root, rest);
    json_decref(rest);
    if (!failed)
        return root;
    json_decref(root);
    return NULL;
}

static collate_status work_out(blueprint *blueprint, cursor *cursor, const char *path,
                               const collate_options *options, char **json, collate_error *error) {
    const settings *settings = settings_of(options);
    int world_size = settings->world_size == UNSET ? 1 : (int)settings->world_size;
    bool on_host = settings->device && strcmp(settings->device, "cpu") == 0;
    TRY(blueprint_make(blueprint, path, options, world_size, error));
    TRY(spec_size(&blueprint->spec, &blueprint->bounds, blueprint->dataset->key_field.shape[0],
                  on_host, error));
    TRY(cursor_create(cursor, &blueprint->plan, 0, settings->epoch, error));
    TRY(resume_by_option(blueprint, cursor, settings, error));
    survey survey;
    TRY(survey_epoch(&survey, blueprint, cursor, error));
    return json_to_text(describe(blueprint, &survey, cursor->at.epoch, settings->prefetch), json,
                        error);
}

collate_status collate_plan_describe(const char *path, const collate_options *options, char **json,
                                     collate_error *error) {
    REQUIRE(error, json);
    *json = NULL;
    REQUIRE(error, path);
    blueprint blueprint = {0};
    cursor cursor = {0};
    collate_status status = work_out(&blueprint, &cursor, path, options, json, error);
    cursor_free(&cursor);
    blueprint_free(&blueprint);
    return status;
}
