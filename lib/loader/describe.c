/* collate_plan_describe: an epoch's figures as JSON. docs/planning.md lists the members. */
#include <string.h>

#include "base/json_build.h"
#include "loader/batch.h"
#include "loader/setup.h"

/* ---- Measuring an epoch on all ranks, from the lengths alone --------------------------------- */

enum { HISTOGRAM_BINS = 20 };

/* Lengths and sizes are in rows of the field that the budget or the buckets go by. */
typedef struct {
    int64_t steps, records, fillers;
    double real_size, padded_size;     /* of the valid rows; of all rows with their padding */
    double imbalance;                  /* each step's largest padded size over its mean, summed */
    double real_labels, padded_labels; /* the same of the label field */
    int64_t largest_size, largest_rows;
    int64_t bucket_steps[MOST_BUCKETS], bucket_records[MOST_BUCKETS];
    int64_t bin_width, bins[HISTOGRAM_BINS]; /* the valid rows by length */
} epoch_figures;

static bool is_packed(const batch_layout *layout, int field) {
    const tensor_layout *array = layout_array(layout, (size_t)field);
    return array && array->layout == LAYOUT_PACKED;
}

/* Gives the batch's padded size. */
static int64_t add_batch(epoch_figures *figures, const setup *setup, const plan_step *step,
                         const recipe *batch) {
    const size_budget *budget = &setup->plan.config.length;
    const batch_layout *layout = &setup->layout;
    int field = setup->length.field;
    int64_t longest = 0, sum = 0;
    for (const recipe_row *row = batch->rows; row < batch->rows + batch->count; row++) {
        figures->records += row->valid;
        figures->bucket_records[step->bucket] += row->valid;
        figures->fillers += !row->valid;
        if (field < 0)
            continue;
        int64_t source = length_of(&setup->lengths, budget->field, recipe_take(row), batch->epoch);
        int64_t length =
            pipeline_derive(layout->pipeline, layout_node(layout, (size_t)field), source);
        longest = size_max(longest, source);
        sum += length;
        figures->real_size += (double)(row->valid * length);
        figures->bins[length / figures->bin_width] += row->valid;
    }
    if (field < 0 || is_packed(layout, field))
        return sum;
    if (step->has_full_shape)
        longest = setup_longest(setup, step->bucket)[budget->field];
    return size_mul(batch->count, budget->padded(budget->context, longest));
}

static void add_labels(epoch_figures *figures, const setup *setup, const recipe *batch) {
    if (setup->label.field < 0)
        return;
    int node = layout_node(&setup->layout, (size_t)setup->label.field);
    int64_t longest = 0, sum = 0;
    for (const recipe_row *row = batch->rows; row < batch->rows + batch->count; row++) {
        int64_t length = pipeline_length(&setup->pipeline, node, batch->epoch, recipe_take(row));
        longest = size_max(longest, length);
        sum += length;
        figures->real_labels += (double)(row->valid * length);
    }
    if (!is_packed(&setup->layout, setup->label.field))
        sum = size_mul(batch->count, size_round_up(longest, setup->label.multiple));
    figures->padded_labels += (double)sum;
}

static void add_step(epoch_figures *figures, const setup *setup, const dealer *dealer,
                     const plan_step *step, recipe *batch) {
    double total = 0, most = 0;
    for (int64_t rank = 0; rank < step->ranks; rank++) {
        dealer_deal(dealer, step, rank, batch);
        int64_t size = add_batch(figures, setup, step, batch);
        add_labels(figures, setup, batch);
        total += (double)size;
        most = (double)size > most ? (double)size : most;
        if (size > figures->largest_size || figures->largest_rows == 0) {
            figures->largest_size = size;
            figures->largest_rows = batch->count;
        }
    }
    figures->steps++;
    figures->bucket_steps[step->bucket]++;
    figures->padded_size += total;
    figures->imbalance += total > 0 ? most * (double)step->ranks / total : 1;
}

/* Of what the cursor has left of its epoch. */
static collate_status measure_epoch(epoch_figures *self, const setup *setup, cursor *cursor,
                                    collate_error *error) {
    int field = setup->length.field;
    int64_t longest = field < 0 ? 0 : layout_longest(&setup->layout, (size_t)field);
    *self = (epoch_figures){.bin_width = longest / HISTOGRAM_BINS + 1};
    recipe batch = {0};
    TRY(recipe_reserve(&batch, setup->layout.rows, error));
    dealer *dealer = &cursor->dealer;
    if (dealer->schedule.epoch != cursor->at.epoch)
        dealer_arrange(dealer, cursor->at.epoch, &cursor->earlier);
    for (int64_t i = cursor->at.step; i < dealer->schedule.steps; i++) {
        plan_step step = schedule_step(&dealer->schedule, i);
        add_step(self, setup, dealer, &step, &batch);
    }
    recipe_free(&batch);
    return COLLATE_OK;
}

/* ---- The same as JSON ------------------------------------------------------------------------ */

/* Throughout, NULL stands for a failed allocation, which json_pack passes on. */

static json_t *ratio(double part, double whole) {
    return whole > 0 ? json_real(part / whole) : json_null();
}

static json_t *describe_shapes(const setup *self, int bucket) {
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

static json_t *describe_buckets(const setup *self, const epoch_figures *figures) {
    json_t *buckets = json_array();
    int field = self->length.field;
    for (int i = 0; i < self->bounds.count; i++)
        buckets = json_append(
            buckets,
            json_pack("{sI sI sI sI so}", "longest",
                      (json_int_t)(field < 0
                                       ? 0
                                       : setup_longest(
                                             self, i)[layout_node(&self->layout, (size_t)field)]),
                      "rows", (json_int_t)self->bounds.rows[i], "records",
                      (json_int_t)figures->bucket_records[i], "steps",
                      (json_int_t)figures->bucket_steps[i], "shapes", describe_shapes(self, i)));
    return buckets;
}

static json_t *describe_datasets(const setup *self) {
    const roster *roster = &self->plan.roster;
    json_t *parts = json_array();
    for (int64_t i = 0; i < roster->part_count; i++) {
        const source *part = self->dataset->sources[i];
        parts =
            json_append(parts, json_pack("{so sI sI sI}", "path", json_lenient_string(part->path),
                                         "records", (json_int_t)part->summary.records, "kept",
                                         (json_int_t)roster->parts[i].kept, "per_epoch",
                                         (json_int_t)roster->parts[i].share));
    }
    return parts;
}

static json_t *describe_memory(const batch_layout *layout, int64_t prefetch) {
    int64_t batches = size_mul(batch_bytes(layout), prefetch + HELD_BATCHES);
    int64_t stages = size_mul(layout->stage_bytes, prefetch);
    int64_t both = size_add(size_add(batches, stages), size_mul(layout->scratch_bytes, prefetch));
    return json_pack("{sI sI sI}", "batch_bytes", (json_int_t)batch_bytes(layout), "device_bytes",
                     (json_int_t)(layout->on_host ? 0 : both), "host_bytes",
                     (json_int_t)(layout->on_host ? both : stages));
}

static json_t *describe_epoch(const setup *self, const epoch_figures *figures, int64_t epoch) {
    const plan_config *config = &self->plan.config;
    double room =
        (double)figures->steps * (double)config->world_size * (double)config->length.limit;
    return json_pack(
        "{sI sI sI sI sI so so so so s{sI sI}}", "epoch", (json_int_t)epoch, "world_size",
        (json_int_t)config->world_size, "steps", (json_int_t)figures->steps, "delivered",
        (json_int_t)figures->records, "fillers", (json_int_t)figures->fillers, "padding",
        ratio(figures->padded_size - figures->real_size, figures->padded_size), "label_padding",
        ratio(figures->padded_labels - figures->real_labels, figures->padded_labels), "budget_use",
        ratio(figures->real_size, room), "imbalance",
        ratio(figures->imbalance, (double)figures->steps), "largest_batch", "rows",
        (json_int_t)figures->largest_rows, "size", (json_int_t)figures->largest_size);
}

static json_t *describe(const setup *self, const epoch_figures *figures, int64_t epoch,
                        int64_t prefetch) {
    const roster *roster = &self->plan.roster;
    const collate_field *field =
        self->length.field < 0 ? NULL : &self->layout.fields[self->length.field];
    json_t *root = describe_epoch(self, figures, epoch);
    json_t *rest = json_pack(
        "{sI sI sI sI ss? si so so so s{sI so}}", "records", (json_int_t)roster->stored,
        "not_chosen", (json_int_t)roster->not_chosen, "too_short", (json_int_t)roster->too_short,
        "too_long", (json_int_t)roster->too_long, "length_field", field ? field->name : NULL,
        "sample_rate", field ? field->sample_rate : 0, "memory",
        describe_memory(&self->layout, prefetch), "datasets", describe_datasets(self), "buckets",
        describe_buckets(self, figures), "histogram", "width", (json_int_t)figures->bin_width,
        "counts", json_numbers(figures->bins, field ? HISTOGRAM_BINS : 0));
    int failed = json_object_update(root, rest);
    json_decref(rest);
    if (!failed)
        return root;
    json_decref(root);
    return NULL;
}

static collate_status work_out(setup *setup, cursor *cursor, const char *path,
                               const collate_options *options, char **json, collate_error *error) {
    const settings *settings = settings_of(options);
    int world_size = settings->world_size == UNSET ? 1 : (int)settings->world_size;
    bool on_host = settings->device && strcmp(settings->device, "cpu") == 0;
    TRY(setup_make(setup, path, options, world_size, error));
    TRY(layout_size(&setup->layout, &setup->bounds, setup->dataset->key_field.shape[0], on_host,
                    error));
    TRY(cursor_create(cursor, &setup->plan, 0, settings->epoch, error));
    TRY(setup_resume_by_option(setup, cursor, settings, error));
    epoch_figures figures;
    TRY(measure_epoch(&figures, setup, cursor, error));
    return json_to_text(describe(setup, &figures, cursor->at.epoch, settings->prefetch), json,
                        error);
}

collate_status collate_plan_describe(const char *path, const collate_options *options, char **json,
                                     collate_error *error) {
    REQUIRE(error, json);
    *json = NULL;
    REQUIRE(error, path);
    setup setup = {0};
    cursor cursor = {0};
    collate_status status = work_out(&setup, &cursor, path, options, json, error);
    cursor_free(&cursor);
    setup_free(&setup);
    return status;
}
