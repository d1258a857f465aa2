#include "writer/derive.h"

#include <string.h>

#include "loader/collator.h"
#include "transforms/pipeline.h"

/* In the order in which they are stored. */
static const char *const computed_names[] = {"fft_mag", "feats"};

/* The batch has one row, so there is no padding but Whisper's, which its models need. */
static collate_status append_row(deriver *self, const char *name, int rate, collate_error *error) {
    const collate_tensor *tensor = collate_batch_get(self->batch, name);
    if (!tensor)
        return COLLATE_OK;
    collate_value value = {tensor->name, tensor->dtype, tensor->ndim - 1, {0}, tensor->data, rate};
    memcpy(value.shape, tensor->shape + 1, (size_t)value.ndim * sizeof *value.shape);
    return buffer_append(&self->values, &value, sizeof value, error);
}

static collate_status list_values(deriver *self, const collate_record *given,
                                  collate_error *error) {
    const settings *settings = &self->settings;
    self->values.size = 0;
    for (size_t i = 0; i < given->value_count; i++) {
        const collate_value *value = &given->values[i];
        if (pipeline_would_compute(settings, value->name) ||
            !collate_batch_get(self->batch, value->name))
            continue;
        TRY(setting_find(&settings->dtype, value->name)
                ? append_row(self, value->name, value->sample_rate, error)
                : buffer_append(&self->values, value, sizeof *value, error));
    }
    for (size_t i = 0; i < COUNT_OF(computed_names); i++)
        if (pipeline_would_compute(settings, computed_names[i]))
            TRY(append_row(self, computed_names[i], 0, error));
    return COLLATE_OK;
}

static bool changes_records(const settings *settings) {
    bool changes = settings->fields.given || settings->dtype.count > 0;
    for (size_t i = 0; i < COUNT_OF(computed_names); i++)
        changes |= pipeline_would_compute(settings, computed_names[i]);
    return changes;
}

/* The rate of a computed field is for the writer to store. */
static collate_status keep_given_rates(deriver *self, collate_error *error) {
    setting_list *list = &self->settings.field_rate;
    for (size_t i = 0; i < list->count; i++)
        if (!pipeline_would_compute(&self->settings, list->items[i].field))
            TRY(buffer_append(&self->rates, &list->items[i], sizeof *list->items, error));
    list->items = BUFFER_ITEMS(self->rates, setting_item);
    list->count = (size_t)BUFFER_COUNT(self->rates, setting_item);
    return COLLATE_OK;
}

collate_status deriver_run(deriver *self, const settings *settings, const collate_record *given,
                           collate_record *stored, collate_error *error) {
    *stored = *given;
    if (!self->collator) {
        self->settings = settings_for(settings, COLLATE_FOR_WRITER);
        if (!changes_records(&self->settings))
            return pipeline_check_options(settings, error);
        self->rates.size = 0;
        TRY(keep_given_rates(self, error));
        TRY(collator_open_borrowing(&self->settings, &self->collator, error));
    }
    collate_batch_release(self->batch);
    TRY(collate_collator_run(self->collator, given, 1, NULL, &self->batch, error));
    /* The audio may not be stored, so the writer cannot be left to see that rates differ. */
    collator_keep_rate(self->collator);
    TRY(list_values(self, given, error));
    stored->values = BUFFER_ITEMS(self->values, collate_value);
    stored->value_count = (size_t)BUFFER_COUNT(self->values, collate_value);
    return COLLATE_OK;
}

bool deriver_has_work(const settings *settings) {
    struct settings own = settings_for(settings, COLLATE_FOR_WRITER);
    return changes_records(&own);
}

int deriver_rate(const deriver *self) {
    return self->batch ? collator_rate(self->collator) : -1;
}

void deriver_free(deriver *self) {
    collate_batch_release(self->batch);
    collate_collator_close(self->collator);
    buffer_free(&self->values);
    buffer_free(&self->rates);
}
