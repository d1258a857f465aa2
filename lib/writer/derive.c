#include "writer/derive.h"

#include <string.h>

#include "features/definition.h"
#include "loader/collator.h"

static bool changes_feats(const settings *settings) {
    return settings->features != UNSET || finishing_option(settings);
}

static bool is_computed(const settings *settings, const char *name) {
    return strcmp(name, "feats") == 0 ? changes_feats(settings)
                                      : strcmp(name, "fft_mag") == 0 && settings->fft_mag;
}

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
        if (is_computed(settings, value->name) || !collate_batch_get(self->batch, value->name))
            continue;
        TRY(setting_find(&settings->dtype, value->name)
                ? append_row(self, value->name, value->sample_rate, error)
                : buffer_append(&self->values, value, sizeof *value, error));
    }
    if (settings->fft_mag)
        TRY(append_row(self, "fft_mag", 0, error));
    return changes_feats(settings) ? append_row(self, "feats", 0, error) : COLLATE_OK;
}

collate_status deriver_run(deriver *self, const settings *settings, const collate_record *given,
                           collate_record *stored, collate_error *error) {
    *stored = *given;
    if (!self->collator) {
        self->settings = settings_for(settings, COLLATE_FOR_WRITER);
        if (!changes_feats(&self->settings) && !settings->fft_mag && !settings->fields.given &&
            settings->dtype.count == 0)
            return check_unused_feature_options(settings, error);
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

void deriver_free(deriver *self) {
    collate_batch_release(self->batch);
    collate_collator_close(self->collator);
    buffer_free(&self->values);
}
