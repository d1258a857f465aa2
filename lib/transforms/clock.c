/* Which stored fields run along time, and so would fall out of step when one of them is moved. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "transforms/table.h"

enum {
    SAMPLED_RECORDS = 256,
    USUAL_RATE = 16000,
    SLACK = 2,            /* frames, by which edge rules differ */
    LEAST_FRAME_RATE = 20 /* more than a transcript has characters a second */
};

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

static const char *remedy_for(const collate_field *field) {
    const char *last = text_last_part(field->name);
    if (strcmp(last, "fft_mag") == 0)
        return ", and compute it with fft_mag=true";
    return strcmp(last, "feats") == 0 ? ", and compute it with features" : "";
}

/* Nothing says which fields run along time, so go by names, types and lengths. */
collate_status clock_check(const pipeline *pipeline, const transform_inputs *inputs,
                           collate_error *error) {
    const collate_dataset *dataset = inputs->dataset;
    size_t moved = (size_t)pipeline->moved.field;
    const char *option = pipeline->moved.option, *moved_name = dataset->fields[moved].name;
    double rate = pipeline->fields[moved].rate > 0 ? pipeline->fields[moved].rate : USUAL_RATE;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const collate_field *field = &dataset->fields[i];
        if (i == moved || field->ndim == 0 || !is_loaded(inputs, (int)i))
            continue;
        const char *remedy = remedy_for(field);
        bool varies = field->total_length != size_mul(dataset->summary.records, field->shape[0]);
        relation found = relate(dataset, i, moved, rate);
        if (*remedy || (varies && dtype_is_float(field->dtype)) || found == FOLLOWS)
            return REFUSE(error,
                          "option %s changes field \"%s\", so the stored field \"%s\" would be out "
                          "of step with it. Leave that out with the option fields%s.",
                          option, moved_name, field->name, remedy);
        if (varies && pipeline->moved.is_cut)
            log_message(COLLATE_LOG_WARNING, "field \"%s\" is cropped, but \"%s\" stays whole",
                        moved_name, field->name);
        else if (found == MAY_FOLLOW)
            log_message(COLLATE_LOG_WARNING,
                        "option %s changes field \"%s\", but \"%s\" stays whole, and its lengths "
                        "do not tell whether it runs along time. If it does, it is now out of "
                        "step: leave it out with the option fields.",
                        option, moved_name, field->name);
    }
    return COLLATE_OK;
}
