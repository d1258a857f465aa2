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

typedef enum { IS_UNRELATED, MAY_FOLLOW, FOLLOWS } relation;

/* With records of one length, only a second waveform or a whole number of samples a frame shows. */
static relation relate_fixed(const collate_dataset *dataset, size_t position, size_t clock,
                             double length, double clock_length, double rate) {
    const collate_field *field = &dataset->fields[position];
    if (length <= 1)
        return IS_UNRELATED;
    if (length == clock_length && ((int)clock == dataset->audio ||
                                   field_width(field) == field_width(&dataset->fields[clock])))
        return FOLLOWS;
    if (!dtype_is_float(field->dtype) && fmod(clock_length, length) == 0 &&
        length >= fmax(LEAST_FRAME_RATE * clock_length / rate, 4 * SLACK))
        return FOLLOWS;
    return MAY_FOLLOW;
}

/* Whether its lengths lie on a line through those of `clock`, as steeply as frames do. */
static relation relate(const collate_dataset *dataset, size_t field, size_t clock, double rate) {
    double lengths[SAMPLED_RECORDS], times[SAMPLED_RECORDS];
    int low = 0, high = 0;
    for (int i = 0; i < SAMPLED_RECORDS; i++) {
        lengths[i] = (double)dataset_length(dataset, field, sampled_record(dataset, i));
        times[i] = (double)dataset_length(dataset, clock, sampled_record(dataset, i)) / rate;
        low = times[i] < times[low] ? i : low;
        high = times[i] > times[high] ? i : high;
    }
    double spread = times[high] - times[low], rise = lengths[high] - lengths[low];
    double slope = spread > 0 ? rise / spread : 0;
    bool is_on_line = true;
    for (int i = 0; i < SAMPLED_RECORDS; i++)
        is_on_line &= fabs(lengths[low] + slope * (times[i] - times[low]) - lengths[i]) <= SLACK;
    if (spread == 0) {
        relation found =
            relate_fixed(dataset, field, clock, lengths[low], rint(times[low] * rate), rate);
        return found == MAY_FOLLOW && !is_on_line ? IS_UNRELATED : found;
    }
    if (!is_on_line)
        return IS_UNRELATED;
    if (slope >= LEAST_FRAME_RATE && rise >= 4 * SLACK)
        return FOLLOWS;
    /* It would have risen by this much, had it run along time. */
    double expected = lengths[high] * spread / times[high];
    bool could_follow = expected < 1 || fabs(rise - expected) <= fmin(SLACK, expected / 2);
    return could_follow && lengths[high] > 1 ? MAY_FOLLOW : IS_UNRELATED;
}

/* Nothing says which fields run along time, so go by names, types and lengths. */
static collate_status check_in_step(const blueprint *self, const char *option, double rate,
                                    collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    size_t changed = (size_t)self->spec.augment.field;
    const char *changed_name = dataset->fields[changed].name;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const collate_field *field = &dataset->fields[i];
        if (i == changed || field->ndim == 0 || !self->spec.uses[i].is_read)
            continue;
        const char *last = text_last_part(field->name);
        const char *remedy = strcmp(last, "fft_mag") == 0 ? ", and compute it with fft_mag=true"
                             : strcmp(last, "feats") == 0 ? ", and compute it with features"
                                                          : "";
        bool varies = field->total_length != size_mul(dataset->summary.records, field->shape[0]);
        relation found = relate(dataset, i, changed, rate);
        if (*remedy || (varies && dtype_is_float(field->dtype)) || found == FOLLOWS)
            return REFUSE(error,
                          "option %s changes field \"%s\", so the stored field \"%s\" would be out "
                          "of step with it. Leave that out with the option fields%s.",
                          option, changed_name, field->name, remedy);
        if (varies && self->spec.augment.crop > 0)
            log_message(COLLATE_LOG_WARNING, "field \"%s\" is cropped, but \"%s\" stays whole",
                        changed_name, field->name);
        else if (found == MAY_FOLLOW)
            log_message(COLLATE_LOG_WARNING,
                        "option %s changes field \"%s\", but \"%s\" stays whole, and its lengths "
                        "do not tell whether it runs along time. If it does, it is now out of "
                        "step: leave it out with the option fields.",
                        option, changed_name, field->name);
    }
    return COLLATE_OK;
}

static collate_status refuse_to_choose(const batch_spec *spec, collate_error *error) {
    for (size_t i = 0; i < spec->field_count; i++)
        if (spec_reads_array(spec, i))
            return REFUSE(error,
                          "option crop_seconds would cut field \"%s\", which the option fields "
                          "leaves out. Name the array to cut, as in length_field=%s, and give its "
                          "frame_rate.",
                          spec->fields[spec->length_field].name, spec->fields[i].name);
    return REFUSE(error, "option crop_seconds: there is no audio or other array to work on");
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
        return refuse_to_choose(spec, error);
    augment->field = field;
    if (settings->speed.given)
        augment->speeds = &self->transforms.items[TRANSFORM_FOR_SPEED].spec.resampling;
    double rate = field == spec->audio ? spec->fields[field].sample_rate : settings->frame_rate;
    if (crops)
        TRY(set_crop(augment, settings, rate, error));
    if (augment->speeds || augment->crop < spec->fields[field].shape[0])
        TRY(check_in_step(self, option, rate > 0 ? rate : 16000, error));
    resize_fields(spec);
    return COLLATE_OK;
}
