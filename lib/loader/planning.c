/* setup_plan: from the options to a plan, and from its refusals to the user's words. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "dataset/weights.h"
#include "loader/setup.h"

static int64_t padded_length(const void *context, int64_t length) {
    const row_measure *measure = context;
    length = pipeline_derive(measure->layout->pipeline,
                             layout_node(measure->layout, (size_t)measure->field), length);
    return size_round_up(size_max(length, measure->least), measure->multiple);
}

static size_budget budget_on(row_measure *measure, const batch_layout *layout, int field,
                             int64_t limit) {
    *measure = (row_measure){layout, field, 0, 1};
    const tensor_layout *array = field < 0 ? NULL : layout_array(layout, (size_t)field);
    if (array) {
        measure->least = array->least;
        measure->multiple = array->multiple;
    }
    return (size_budget){
        field < 0 ? -1 : pipeline_basis(layout->pipeline, layout_node(layout, (size_t)field)),
        limit == UNSET ? 0 : limit, padded_length, .context = measure};
}

/* Rounds down, or up. 0.29 s at 100 Hz is 29 samples either way, though the product is not 29. */
static collate_status to_samples(const batch_layout *layout, const char *option, double seconds,
                                 bool up, int64_t *samples, collate_error *error) {
    if (layout->audio < 0)
        return REFUSE(error,
                      "option %s_seconds needs audio, and no field is known to hold it. Name one "
                      "with the option audio_field, or count rows with %s_length.",
                      option, option);
    int rate = layout->fields[layout->audio].sample_rate;
    if (rate == 0)
        return REFUSE(error,
                      "option %s_seconds needs the rate of field \"%s\". Give it with the option "
                      "sample_rate.",
                      option, layout->fields[layout->audio].name);
    double exact = fmin(seconds * rate, 0x1p46);
    *samples = (int64_t)(up ? ceil(exact - 1e-6) : floor(exact + 1e-6));
    return COLLATE_OK;
}

static collate_status choose_seconds(setup *self, const settings *settings, plan_config *config,
                                     collate_error *error) {
    const batch_layout *layout = &self->layout;
    if (settings->batch_length != UNSET)
        return REFUSE(error, "options batch_seconds and batch_length are both budgets. Give one.");
    int64_t samples;
    TRY(to_samples(layout, "batch", settings->batch_seconds, false, &samples, error));
    if (self->pipeline.moved.by && !self->pipeline.moved.has_audio)
        return REFUSE(error,
                      "option batch_seconds counts the audio, but %s shortens field "
                      "\"%s\". Name that as length_field, and give batch_length.",
                      self->pipeline.moved.by->place,
                      layout->fields[self->pipeline.moved.by->input_field].name);
    TRY(layout_check_measure(layout, "batch_seconds", layout->audio, error));
    if (samples == 0)
        return REFUSE(error, "option batch_seconds: %g s hold no sample", settings->batch_seconds);
    config->length = budget_on(&self->length, layout, layout->audio, samples);
    if (settings->quadratic_seconds == 0)
        return REFUSE(error, "option quadratic_seconds must be more than 0");
    if (!isnan(settings->quadratic_seconds))
        config->length.quadratic =
            settings->quadratic_seconds * layout->fields[layout->audio].sample_rate;
    for (size_t i = 0; i < layout->tensor_count;
         i++) { /* an op may fill every clip to one length */
        const pipeline_node *writer = layout_writer(layout, &layout->tensors[i]);
        if (writer && layout->tensors[i].least > 0)
            self->length.least = writer->facts.fixed_input;
    }
    return COLLATE_OK;
}

static const char *option_on_lengths(const settings *settings) {
    if (settings->batch_length != UNSET)
        return "batch_length";
    if (settings->buckets > 1)
        return "buckets";
    if (settings->label_buckets > 1)
        return "label_buckets";
    if (settings->min_length != UNSET)
        return "min_length";
    return settings->max_length != UNSET ? "max_length" : NULL;
}

static collate_status choose_budgets(setup *self, const settings *settings, plan_config *config,
                                     collate_error *error) {
    const batch_layout *layout = &self->layout;
    const char *needs_array = option_on_lengths(settings);
    if (needs_array && layout->length_field < 0)
        return REFUSE(error, "option %s: the records have no array to go by", needs_array);
    if ((settings->batch_length != UNSET || settings->buckets > 1) && !settings->length_field)
        TRY(layout_check_measure(layout, needs_array, layout->length_field, error));
    config->length = budget_on(&self->length, layout, layout->length_field, settings->batch_length);
    if (!isnan(settings->batch_seconds))
        TRY(choose_seconds(self, settings, config, error));
    else if (!isnan(settings->quadratic_seconds))
        return REFUSE(error, "option quadratic_seconds needs batch_seconds");

    int label = -1;
    if (settings->label_field)
        TRY(layout_find_array(layout, "label_field", settings->label_field, &label, error));
    else if (settings->batch_label_length != UNSET)
        TRY(layout_find_array(layout, "batch_label_length (see label_field)", "label", &label,
                              error));
    else if (settings->label_buckets > 1)
        TRY(layout_find_array(layout, "label_buckets (see label_field)", "label", &label, error));
    if (settings->batch_label_length != UNSET && config->length.limit == 0)
        return REFUSE(error, "option batch_label_length needs batch_seconds or batch_length");
    config->label = budget_on(&self->label, layout, label, settings->batch_label_length);
    return COLLATE_OK;
}

static collate_status choose_buckets(const setup *self, const settings *settings,
                                     plan_config *config, collate_error *error) {
    config->buckets = (int)size_max(settings->buckets, 0);
    config->label_buckets = (int)size_max(settings->label_buckets, 0);
    config->by_total = settings->budget == BUDGET_TOTAL;
    if (config->label_buckets > 1 && config->buckets > MOST_BUCKETS / config->label_buckets)
        return REFUSE(error, "options buckets (%d) times label_buckets (%d) can be at most %d",
                      config->buckets, config->label_buckets, MOST_BUCKETS);
    if (config->by_total && config->length.limit == 0)
        return REFUSE(error, "option budget=total needs batch_seconds or batch_length");
    if (config->by_total && (settings->static_shapes || settings->largest_first))
        return REFUSE(error, "under budget=total a bucket has no one largest shape. Leave out "
                             "static_shapes and largest_first.");
    const tensor_layout *array =
        config->by_total ? layout_array(&self->layout, (size_t)self->length.field) : NULL;
    if (config->buckets == 0 &&
        (config->length.limit == 0 || (array && array->layout == LAYOUT_PACKED)))
        config->buckets = 1;
    return COLLATE_OK;
}

static collate_status choose_batch_size(const settings *settings, plan_config *config,
                                        collate_error *error) {
    int64_t global = settings->global_batch_size, own = settings->batch_size;
    config->batch_size = own;
    if (global != UNSET)
        config->batch_size = global / config->world_size;
    else if (own == UNSET)
        config->batch_size = config->length.limit == 0; /* 0 is any number that fits the budget */
    if (global != UNSET && global % config->world_size != 0)
        return REFUSE(error,
                      "option global_batch_size (%" PRId64 ") is not a multiple of the world size "
                      "(%" PRId64 ")",
                      global, config->world_size);
    if (own != UNSET && own != config->batch_size)
        return REFUSE(error,
                      "option batch_size (%" PRId64 ") times the world size (%" PRId64
                      ") is not global_batch_size (%" PRId64 "). Give only one of the two.",
                      own, config->world_size, global);
    return COLLATE_OK;
}

static collate_status choose_filters(const batch_layout *layout, const settings *settings,
                                     roster_config *roster, collate_error *error) {
    length_filter filter = {layout->audio < 0 ? -1 : layout_node(layout, (size_t)layout->audio), 0,
                            SIZE_HUGE};
    if (!isnan(settings->min_seconds))
        TRY(to_samples(layout, "min", settings->min_seconds, true, &filter.least, error));
    if (!isnan(settings->max_seconds))
        TRY(to_samples(layout, "max", settings->max_seconds, false, &filter.most, error));
    if (filter.least > 0 || filter.most < SIZE_HUGE)
        roster->filters[roster->filter_count++] = filter;
    if (settings->min_length != UNSET || settings->max_length != UNSET)
        roster->filters[roster->filter_count++] =
            (length_filter){layout_node(layout, (size_t)layout->length_field), settings->min_length,
                            settings->max_length == UNSET ? SIZE_HUGE : settings->max_length};
    return COLLATE_OK;
}

static collate_status list_weights(const setting_list *given, int64_t parts, double **weights,
                                   collate_error *error) {
    if (!given->given)
        return COLLATE_OK;
    if ((int64_t)given->count != parts)
        return REFUSE(error, "option weights needs a number for each dataset: %" PRId64 ", not %zu",
                      parts, given->count);
    *weights = calloc(given->count, sizeof **weights);
    if (!*weights)
        return FAIL_MEMORY(error);
    double total = 0;
    for (size_t i = 0; i < given->count; i++)
        total += (*weights)[i] = given->items[i].real;
    return total > 0 ? COLLATE_OK : REFUSE(error, "option weights: all of them are 0");
}

typedef struct {
    const collate_dataset *dataset;
    const settings *settings;
} weight_source;

static collate_status weigh_records(const void *context, const uint32_t *records, int64_t count,
                                    double *weights, collate_error *error) {
    const weight_source *source = context;
    return weights_find(source->dataset, source->settings, records, count, weights, error);
}

static collate_status choose_weighing(const batch_layout *layout, const weight_source *source,
                                      weighing *how, collate_error *error) {
    const settings *settings = source->settings;
    *how = (weighing){settings->balance || settings->sample_weights ? weigh_records : NULL, source,
                      settings->weights_by == WEIGHTS_BY_SECONDS, !isnan(settings->weight_exponent),
                      .exponent = settings->weight_exponent};
    if (how->by_size && source->dataset->source_count == 1)
        return REFUSE(error,
                      "option weight_exponent is for the shares of several datasets. For the "
                      "classes of one, see balance and sample_weights.");
    if (!how->by_length)
        return COLLATE_OK;
    if (!settings->weights.given && !how->by_size)
        return REFUSE(error, "option weights_by has no effect without weights or weight_exponent");
    if (layout->audio < 0)
        return REFUSE(error,
                      "option weights_by=seconds needs audio, and no field is known to hold it");
    how->field = layout_node(layout, (size_t)layout->audio);
    if (layout->pipeline->nodes[how->field].facts.rate_varies)
        return REFUSE(error,
                      "option weights_by=seconds needs one rate. Add the transform resample.");
    return COLLATE_OK;
}

static collate_status check_static(const batch_layout *layout, collate_error *error) {
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (layout->tensors[i].role == ROLE_ARRAY && layout->tensors[i].layout == LAYOUT_PACKED)
            return REFUSE(error,
                          "option static_shapes: field \"%s\" is packed, so it has no padding",
                          layout->tensors[i].name);
    return COLLATE_OK;
}

static collate_status explain_over_budget(const setup *self, const settings *settings,
                                          collate_error *error) {
    const plan_config *config = &self->plan.config;
    int64_t record = self->plan.over_budget;
    const char *key = dataset_key(self->dataset, record);
    const size_budget *budget = &config->length;
    int64_t size =
        budget_cost(budget, length_of(&self->lengths, budget->field, record, LENGTH_MOST));
    if (size <= budget->limit) {
        budget = &config->label;
        size = budget_cost(budget, length_of(&self->lengths, budget->field, record, LENGTH_MOST));
        return REFUSE(error,
                      "record \"%s\" takes %" PRId64 " rows of field \"%s\", which is more than "
                      "batch_label_length (%" PRId64 "). Raise that.",
                      key, size, self->layout.fields[self->label.field].name, budget->limit);
    }
    const collate_field *field = &self->layout.fields[self->length.field];
    if (isnan(settings->batch_seconds))
        return REFUSE(error,
                      "record \"%s\" takes %" PRId64 " rows of field \"%s\", which is more than "
                      "batch_length (%" PRId64 "). Raise that, or leave such records out with "
                      "max_length.",
                      key, size, field->name, budget->limit);
    return REFUSE(
        error,
        "record \"%s\" takes %.9g s, which is more than batch_seconds (%.9g). Raise that, "
        "or leave such records out with max_seconds.",
        key, (double)size / field->sample_rate, settings->batch_seconds);
}

static collate_status make_plan(setup *self, const settings *settings, plan_config *config,
                                collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    config->roster.part_count = dataset->source_count;
    config->roster.part_offsets = dataset->source_offsets;
    weight_source source = {dataset, settings};
    TRY(choose_weighing(&self->layout, &source, &config->roster.weighing, error));
    double *weights = NULL;
    self->plan.over_budget = -1;
    collate_status status =
        list_weights(&settings->weights, config->roster.part_count, &weights, error);
    config->roster.weights = weights;
    config->roster.chosen = self->subset.is_chosen;
    if (status == COLLATE_OK)
        status = plan_make(&self->plan, config, error);
    if (status == COLLATE_OK)
        status = dealer_try_plan(&self->plan, error);
    free(weights);
    config->roster = (roster_config){0};
    return self->plan.over_budget < 0 ? status : explain_over_budget(self, settings, error);
}

collate_status setup_plan(setup *self, const settings *settings, int world_size,
                          collate_error *error) {
    plan_config config = {
        .lengths = self->lengths,
        .roster = {.shuffle = settings->shuffle, .seed = (uint64_t)settings->seed},
        .world_size = world_size,
        .tail = (int)settings->tail,
        .drop_last = settings->drop_last,
        .static_shapes = settings->static_shapes,
        .largest_first = settings->largest_first};
    TRY(choose_budgets(self, settings, &config, error));
    TRY(choose_buckets(self, settings, &config, error));
    TRY(choose_batch_size(settings, &config, error));
    TRY(choose_filters(&self->layout, settings, &config.roster, error));
    if (settings->static_shapes)
        TRY(check_static(&self->layout, error));
    TRY(make_plan(self, settings, &config, error));

    const roster *roster = &self->plan.roster;
    if (plan_can_run_dry(&self->plan))
        return REFUSE(error,
                      "with these values of tail and drop_last, %" PRId64 " records in %d buckets "
                      "could leave an epoch without a batch. Use fewer buckets, or drop nothing.",
                      roster->entries, self->plan.edges.count);
    if (roster->too_short + roster->too_long > 0)
        log_message(COLLATE_LOG_INFO,
                    "left out %" PRId64 " records that are too short and %" PRId64
                    " that are too long; %" PRId64 " remain",
                    roster->too_short, roster->too_long, roster->kept);
    return COLLATE_OK;
}
