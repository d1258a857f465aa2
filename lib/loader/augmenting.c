/* blueprint_augment: which field a crop or a speed changes, and what else that would make wrong. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "loader/blueprint.h"

enum {
    SAMPLED_RECORDS = 256,
    SLACK = 2,            /* frames, by which edge rules differ */
    LEAST_FRAME_RATE = 20 /* more than a transcript has characters a second */
};

static int choose_field(const batch_spec *spec) {
    if (spec->audio >= 0 && spec->uses[spec->audio].is_read)
        return spec->audio;
    for (size_t i = 0; i < spec->field_count; i++)
        if (strcmp(spec->fields[i].name, "feats") == 0 && spec->uses[i].is_read &&
            spec->fields[i].ndim > 0)
            return (int)i;
    return spec->length_field >= 0 && spec->uses[spec->length_field].is_read ? spec->length_field
                                                                             : -1;
}

static int64_t sampled_record(const collate_dataset *dataset, int64_t position) {
    return position * dataset->summary.records / SAMPLED_RECORDS;
}

/* Whether its lengths lie on a line through those of `clock`, as steeply as frames do. */
static bool follows(const collate_dataset *dataset, size_t field, size_t clock, double rate) {
    double lengths[SAMPLED_RECORDS], times[SAMPLED_RECORDS];
    int low = 0, high = 0;
    for (int i = 0; i < SAMPLED_RECORDS; i++) {
        lengths[i] = (double)dataset_length(dataset, field, sampled_record(dataset, i));
        times[i] = (double)dataset_length(dataset, clock, sampled_record(dataset, i)) / rate;
        low = times[i] < times[low] ? i : low;
        high = times[i] > times[high] ? i : high;
    }
    if (times[high] == times[low]) /* then only a whole number of samples a frame shows it */
        return !dtype_is_float(dataset->fields[field].dtype) &&
               lengths[low] >= fmax(LEAST_FRAME_RATE * times[low], 4 * SLACK) &&
               fmod(rint(times[low] * rate), lengths[low]) == 0;
    double slope = (lengths[high] - lengths[low]) / (times[high] - times[low]);
    for (int i = 0; i < SAMPLED_RECORDS; i++)
        if (fabs(lengths[low] + slope * (times[i] - times[low]) - lengths[i]) > SLACK)
            return false;
    return slope >= LEAST_FRAME_RATE && lengths[high] - lengths[low] >= 4 * SLACK;
}

/* Nothing says which fields run along time, so go by names, types and lengths. */
static collate_status check_in_step(const blueprint *self, const char *option, double rate,
                                    collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    size_t changed = (size_t)self->spec.augment.field;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const collate_field *field = &dataset->fields[i];
        if (i == changed || field->ndim == 0 || !self->spec.uses[i].is_read)
            continue;
        const char *last = text_last_part(field->name);
        const char *remedy = strcmp(last, "fft_mag") == 0 ? ", and compute it with fft_mag=true"
                             : strcmp(last, "feats") == 0 ? ", and compute it with features"
                                                          : "";
        bool varies = field->total_length != size_mul(dataset->summary.records, field->shape[0]);
        if (*remedy || (varies && dtype_is_float(field->dtype)) ||
            follows(dataset, i, changed, rate))
            return REFUSE(error,
                          "option %s changes field \"%s\", so the stored field \"%s\" would be out "
                          "of step with it. Leave that out with the option fields%s.",
                          option, dataset->fields[changed].name, field->name, remedy);
        if (varies && self->spec.augment.crop > 0)
            log_message(COLLATE_LOG_WARNING, "field \"%s\" is cropped, but \"%s\" stays whole",
                        dataset->fields[changed].name, field->name);
    }
    return COLLATE_OK;
}

static collate_status set_crop(augmentation *augment, const settings *settings, double rate,
                               collate_error *error) {
    if (rate == 0)
        return REFUSE(error, "option crop_seconds needs the audio's rate. Set sample_rate.");
    augment->crop = (int64_t)fmin(floor(settings->crop_seconds * rate + 1e-6), 0x1p46);
    augment->is_centred = !settings->shuffle;
    if (augment->crop == 0)
        return REFUSE(error, "option crop_seconds: %g s hold nothing at %g Hz",
                      settings->crop_seconds, rate);
    return COLLATE_OK;
}

/* Everything downstream is sized by the lengths that the field has afterwards. */
static void resize_fields(batch_spec *spec) {
    collate_field *changed = &spec->fields[spec->augment.field];
    changed->shape[0] = augment_length(&spec->augment, LENGTH_MOST, 0, changed->shape[0]);
    if (spec->augment.speeds)
        changed->total_length = SIZE_HUGE;
    for (size_t i = 0; i < spec->field_count; i++)
        if (spec_source(spec, i) == (size_t)spec->augment.field)
            spec->fields[i].shape[0] = spec_length(spec, i, changed->shape[0]);
}

collate_status blueprint_augment(blueprint *self, const settings *settings, collate_error *error) {
    batch_spec *spec = &self->spec;
    augmentation *augment = &spec->augment;
    bool crops = !isnan(settings->crop_seconds);
    if (!crops && !settings->speed.given)
        return COLLATE_OK;
    const char *option = crops ? "crop_seconds" : "speed";
    int field = choose_field(spec);
    if (settings->speed.given)
        TRY(transforms_define_speed(&self->transforms, settings, spec->fields, spec->audio, error));
    if (settings->speed.given && field != spec->audio)
        return REFUSE(error, "option speed works on audio, which the option fields leaves out. "
                             "Load the audio, and compute the rest with the option features.");
    if (field < 0)
        return REFUSE(error, "option %s: there is no audio or other array to work on", option);
    augment->field = field;
    if (settings->speed.given)
        augment->speeds = &self->transforms.items[TRANSFORM_FOR_SPEED].spec.resampling;
    double rate = field == spec->audio ? spec->fields[field].sample_rate : settings->frame_rate;
    if (crops)
        TRY(set_crop(augment, settings, rate, error));
    TRY(check_in_step(self, option, rate > 0 ? rate : 16000, error));
    resize_fields(spec);
    return COLLATE_OK;
}
