#include "loader/setup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/json_build.h"
#include "base/json_file.h"
#include "formats/table.h"

/* ---- The largest batch that each bucket can have in any epoch -------------------------------- */

static collate_status list_shapes(setup *self, collate_error *error) {
    const batch_layout *layout = &self->layout;
    for (size_t i = 0; i < layout->tensor_count; i++)
        self->array_count += role_has_op(layout->tensors[i].role);
    collate_tensor *shape = self->shapes =
        calloc((size_t)self->bounds.count * self->array_count + 1, sizeof *shape);
    if (!shape)
        return FAIL_MEMORY(error);
    for (int bucket = 0; bucket < self->bounds.count; bucket++) {
        for (const tensor_layout *tensor = layout->tensors;
             tensor < layout->tensors + layout->tensor_count; tensor++) {
            if (!role_has_op(tensor->role))
                continue;
            int node = layout_node(layout, tensor->field);
            int64_t longest = setup_longest(self, bucket)[node];
            *shape = (collate_tensor){.name = tensor->name, .dtype = tensor->dtype};
            layout_set_shape(layout, tensor, self->bounds.rows[bucket], longest,
                             bounds_sum(&self->bounds, &self->pipeline, bucket, node, longest),
                             shape++);
        }
    }
    return COLLATE_OK;
}

/* Slots are sized by this, and static_shapes pads to it. */
static collate_status find_bounds(setup *self, const settings *settings, collate_error *error) {
    TRY(bounds_of_plan(&self->bounds, &self->plan, &self->layout, settings, error));
    const row_measure *measures[] = {&self->length, &self->label};
    int64_t limits[] = {self->plan.config.length.limit, self->plan.config.label.limit};
    for (int i = 0; self->plan.config.by_total && i < 2 && limits[i] > 0; i++)
        bounds_limit_sum(&self->bounds, &self->pipeline,
                         layout_node(&self->layout, (size_t)measures[i]->field), limits[i]);
    return list_shapes(self, error);
}

/* ---- What tells one run's epochs from another's ---------------------------------------------- */

/* The setters give 0, or -1 if memory runs out. They leave out an option that is not set. */
static int set_real(json_t *identity, const char *name, double value) {
    return isnan(value) ? 0 : json_object_set_new(identity, name, json_real(value));
}

static int set_count(json_t *identity, const char *name, int64_t value) {
    return value == UNSET ? 0 : json_object_set_new(identity, name, json_integer(value));
}

static int set_numbers(json_t *identity, const char *name, const setting_list *list) {
    if (!list->given)
        return 0;
    json_t *numbers = json_array();
    int failed = 0;
    for (size_t i = 0; i < list->count; i++)
        failed |= json_array_append_new(numbers, json_real(list->items[i].real));
    return json_object_set_new(identity, name, numbers) | failed;
}

static int set_filter(json_t *identity, const setup *self, const settings *settings) {
    const roster *roster = &self->plan.roster;
    int failed = set_real(identity, "min_seconds", settings->min_seconds) |
                 set_real(identity, "max_seconds", settings->max_seconds) |
                 set_count(identity, "min_length", settings->min_length) |
                 set_count(identity, "max_length", settings->max_length);
    if (roster->too_short + roster->too_long + roster->not_chosen == 0)
        return failed;
    /* The same limits keep other records under another length_field, rate or hop_length. */
    size_t bytes = (size_t)roster->kept * sizeof *roster->records;
    return failed | json_object_set_new(identity, "filtered_records",
                                        state_checksum(checksum(roster->records, bytes)));
}

static int set_text(json_t *identity, const char *name, const char *value) {
    return value ? json_object_set_new(identity, name, json_lenient_string(value)) : 0;
}

/* The checksums decide. The options are there for the message that says what differs. */
static int set_choice(json_t *identity, const setup *self, const settings *settings) {
    const roster *roster = &self->plan.roster;
    int failed = set_numbers(identity, "split", &settings->split) |
                 set_text(identity, "split_by", settings->split_by) |
                 set_text(identity, "balance", settings->balance) |
                 set_text(identity, "sample_weights", settings->sample_weights) |
                 set_real(identity, "weight_exponent", settings->weight_exponent);
    if (!roster->dues)
        return failed;
    size_t bytes = (size_t)roster->kept * sizeof *roster->dues;
    return failed | json_object_set_new(identity, "weighed_records",
                                        state_checksum(checksum(roster->dues, bytes)));
}

static const char *name_of(const setup *self, const size_budget *budget) {
    if (budget->field < 0)
        return NULL;
    return self->dataset->fields[self->pipeline.nodes[budget->field].stored].name;
}

static int64_t revision_of(const setup *self, const size_budget *budget) {
    if (budget->field < 0)
        return 0;
    return dataset_revision(self->dataset, self->pipeline.nodes[budget->field].stored);
}

/* Only where one of the datasets has grown, so that earlier states stay valid. */
static int set_origins(json_t *identity, const pipeline *pipeline) {
    json_t *origins = json_array();
    bool has_grown = false;
    for (int i = 0; i < pipeline->set_count; i++) {
        const collate_dataset *dataset = pipeline->sets[i].dataset;
        origins = json_append(origins, state_checksum(dataset->origin));
        has_grown |= dataset->origin != dataset->checksum;
    }
    if (has_grown)
        return json_object_set_new(identity, "origins", origins);
    json_decref(origins);
    return 0;
}

static collate_status identify(setup *self, const settings *settings, collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    json_t *identity = json_pack("{so sI sI sb}", "dataset", state_checksum(dataset->checksum),
                                 "records", (json_int_t)dataset->summary.records, "seed",
                                 (json_int_t)settings->seed, "shuffle", settings->shuffle);
    self->terms = (state_terms){
        identity, name_of(self, &self->plan.config.length), name_of(self, &self->plan.config.label),
        revision_of(self, &self->plan.config.length), revision_of(self, &self->plan.config.label)};
    if (!identity || set_filter(identity, self, settings) || set_choice(identity, self, settings) ||
        set_numbers(identity, "weights", &settings->weights) ||
        set_origins(identity, &self->pipeline))
        return FAIL_MEMORY(error);
    return pipeline_identify(&self->pipeline, identity, error);
}

static uint64_t mix(uint64_t sum, const void *data, size_t bytes) {
    return checksum_join(sum, checksum(data, bytes));
}

/* Dumping it as text could run out of memory. */
static uint64_t mix_json(uint64_t sum, json_t *value) {
    double real = json_real_value(value);
    json_int_t whole = json_integer_value(value) + json_is_true(value);
    sum = mix(mix(sum, &real, sizeof real), &whole, sizeof whole);
    if (json_is_string(value))
        sum = mix(sum, json_string_value(value), json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        sum = mix_json(sum, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *name = json_object_iter_key(at);
        sum = mix_json(mix(sum, name, strlen(name)), json_object_iter_value(at));
    }
    return sum;
}

uint64_t setup_fingerprint(const setup *self) {
    uint64_t sum = mix_json(plan_layout(&self->plan), self->terms.identity);
    const char *field = self->plan.edges.count > 1 ? self->terms.length_field : "";
    return mix(sum, field, strlen(field));
}

/* Takes `root` over. */
static collate_status resume(const setup *setup, cursor *cursor, json_t *root,
                             collate_error *error) {
    saved_state saved;
    collate_status status = state_read(&setup->terms, &setup->plan, root, &saved, error);
    if (status == COLLATE_OK)
        status = cursor_restore(cursor, &saved, error);
    progress_free(&saved.earlier);
    json_decref(root);
    return status;
}

collate_status setup_resume(const setup *setup, cursor *cursor, const char *text,
                            collate_error *error) {
    json_error_t problem;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!root)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the state is not JSON: %s", problem.text);
    return resume(setup, cursor, root, error);
}

collate_status setup_resume_by_option(const setup *setup, cursor *cursor, const settings *settings,
                                      collate_error *error) {
    const char *state = settings->resume;
    if (!state || !*state)
        return COLLATE_OK;
    if (state[strspn(state, " \t\r\n")] == '{')
        return setup_resume(setup, cursor, state, error);
    json_t *root;
    collate_status status = json_file_read(state, &root, error);
    if (status == COLLATE_OK)
        status = resume(setup, cursor, root, error);
    if (status != COLLATE_OK)
        error_prefix(error, "state file %s", state);
    return status;
}

/* ---- The whole ------------------------------------------------------------------------------- */

static int64_t record_length(const void *pipeline, int node, int64_t take, int64_t epoch) {
    return pipeline_length(pipeline, node, epoch, take);
}

static collate_status list_delivered(setup *self, collate_error *error) {
    const batch_layout *layout = &self->layout;
    self->delivered = calloc(layout->field_count + 1, sizeof *self->delivered);
    if (!self->delivered)
        return FAIL_MEMORY(error);
    for (size_t at = 0; at < layout->tensor_count; at++) {
        const tensor_layout *tensor = &layout->tensors[at];
        if (tensor->role != ROLE_ARRAY && tensor->role != ROLE_NUMBER && tensor->role != ROLE_TEXT)
            continue;
        size_t i = tensor->field;
        collate_field *field = &self->delivered[self->delivered_count++];
        *field = layout->fields[i];
        field->name = tensor->name;
        field->dtype = tensor->dtype;
        double rate = pipeline_node_of(&self->pipeline, i)->facts.rate;
        if (rate > 0) {
            field->has_rate = true;
            field->rate = rate;
        }
    }
    return COLLATE_OK;
}

/* The transforms say which fields are needed, and which are yet to be computed. */
static collate_status open_for_list(const char *path, const settings *settings, pipeline *pipeline,
                                    collate_dataset **dataset, collate_error *error) {
    TRY(pipeline_parse(pipeline, settings, error));
    struct settings for_dataset = *settings;
    for_dataset.user = &pipeline->user;
    return dataset_open(source_types, path, &for_dataset, dataset, error);
}

/* It is here so that a loader's options also open its dataset. */
collate_status collate_dataset_open(const char *path, const collate_options *options,
                                    collate_dataset **dataset, collate_error *error) {
    REQUIRE(error, dataset);
    *dataset = NULL;
    REQUIRE(error, path);
    pipeline list;
    collate_status status = open_for_list(path, settings_of(options), &list, dataset, error);
    pipeline_free(&list);
    return status;
}

collate_status setup_make(setup *self, const char *path, const collate_options *options,
                          int world_size, collate_error *error) {
    const settings *settings = settings_of(options);
    TRY(open_for_list(path, settings, &self->pipeline, &self->dataset, error));
    TRY(subset_make(&self->subset, self->dataset, settings, error));
    record_set records = dataset_records(self->dataset);
    records.subset = self->subset.records ? &self->subset : NULL;
    TRY(pipeline_configure(&self->pipeline, &records, error));
    TRY(layout_make(&self->layout, &self->pipeline, settings, error));
    if (settings->global_counts)
        TRY(layout_add_global_counts(&self->layout, error));
    TRY(layout_rename(&self->layout, settings, error));
    TRY(list_delivered(self, error));
    self->lengths = (length_source){record_length, &self->pipeline, self->pipeline.lengths_vary};
    TRY(setup_plan(self, settings, world_size, error));
    TRY(identify(self, settings, error));
    return find_bounds(self, settings, error);
}

collate_status setup_check_indexes(const setup *self, collate_error *error) {
    if (self->dataset)
        TRY(dataset_check(self->dataset, error));
    for (int i = 1; i < self->pipeline.set_count; i++)
        TRY(dataset_check(self->pipeline.sets[i].dataset, error));
    return COLLATE_OK;
}

bool setup_is_remote(const setup *self) {
    for (int i = 0; i < self->pipeline.set_count; i++)
        if (dataset_is_remote(self->pipeline.sets[i].dataset))
            return true;
    return false;
}

void setup_free(setup *self) {
    free(self->delivered);
    free(self->shapes);
    bounds_free(&self->bounds);
    json_decref(self->terms.identity);
    plan_free(&self->plan);
    layout_free(&self->layout);
    pipeline_free(&self->pipeline);
    subset_free(&self->subset);
    collate_dataset_close(self->dataset);
    *self = (setup){0};
}
