/* What tells one run's epochs from another's: in a saved state, and in the fingerprint. */
#include <math.h>
#include <string.h>

#include "base/checksum.h"
#include "loader/blueprint.h"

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

static int set_filter(json_t *identity, const blueprint *self, const settings *settings) {
    const roster *roster = &self->plan.roster;
    int failed = set_real(identity, "min_seconds", settings->min_seconds) |
                 set_real(identity, "max_seconds", settings->max_seconds) |
                 set_count(identity, "min_length", settings->min_length) |
                 set_count(identity, "max_length", settings->max_length);
    if (roster->too_short + roster->too_long == 0)
        return failed;
    /* The same limits keep other records under another length_field, rate or hop_length. */
    size_t bytes = (size_t)roster->kept * sizeof *roster->records;
    return failed | json_object_set_new(identity, "filtered_records",
                                        state_checksum(checksum(roster->records, bytes)));
}

static const char *name_of(const blueprint *self, const size_budget *budget) {
    return budget->field < 0 ? NULL : self->spec.fields[budget->field].name;
}

collate_status blueprint_identify(blueprint *self, const settings *settings, collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    json_t *identity = json_pack("{so sI sI sb}", "dataset", state_checksum(dataset->checksum),
                                 "records", (json_int_t)dataset->summary.records, "seed",
                                 (json_int_t)settings->seed, "shuffle", settings->shuffle);
    self->terms = (state_terms){identity, name_of(self, &self->plan.config.length),
                                name_of(self, &self->plan.config.label)};
    if (!identity || set_filter(identity, self, settings) ||
        set_numbers(identity, "weights", &settings->weights) ||
        set_numbers(identity, "speed", &settings->speed) ||
        set_count(identity, "crop_length",
                  self->spec.augment.crop ? self->spec.augment.crop : UNSET))
        return FAIL_MEMORY(error);
    return COLLATE_OK;
}

static uint64_t mix(uint64_t sum, const void *data, size_t bytes) {
    uint64_t parts[] = {sum, checksum(data, bytes)};
    return checksum(parts, sizeof parts);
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

uint64_t blueprint_fingerprint(const blueprint *self) {
    uint64_t sum = mix_json(plan_layout(&self->plan), self->terms.identity);
    const char *field = self->plan.edges.count > 1 ? self->terms.length_field : "";
    return mix(sum, field, strlen(field));
}
