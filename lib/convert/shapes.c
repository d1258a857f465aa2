/* Which axis of a field is time, and which shape its records should have. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/roles.h"
#include "convert/survey.h"

enum { SEVERAL_AXES = NO_AXIS - 1 };

typedef struct {
    char text[200];
} description;

static bool is_empty(const field *value) {
    return value->shape && value->ndim > 0 && size_product(value->shape, value->ndim) == 0;
}

static description describe(const field *value) {
    description out = {"an array"};
    if (value->ndim == 0)
        return value->dtype == COLLATE_TEXT ? (description){"text"} : (description){"a number"};
    for (int axis = 0; value->shape && axis < value->ndim; axis++) {
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64 "%s", axis ? ", " : " [",
                 value->shape[axis], axis == value->ndim - 1 ? "]" : "");
    }
    return out;
}

/* The axis that --time-axis gives for a value of `ndim` axes, or NO_AXIS. */
static collate_status requested_axis(const conversion *run, const char *name, int ndim, int *axis,
                                     collate_error *error) {
    const axis_rule *rules = BUFFER_ITEMS(run->request.axis_rules, axis_rule), *found = NULL;
    for (int64_t i = 0; i < BUFFER_COUNT(run->request.axis_rules, axis_rule); i++)
        if (rules[i].field ? strcmp(rules[i].field, name) == 0 : !found || !found->field)
            found = &rules[i];
    *axis = !found ? NO_AXIS : found->axis < 0 ? found->axis + ndim : found->axis;
    if (found && (*axis < 0 || *axis >= ndim))
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "--time-axis: \"%s\" has %d axes, and no axis %d", name, ndim, found->axis);
    return COLLATE_OK;
}

/* The axis that changes most often from one record to the next. */
static int varying_axis(const column *values, int ndim) {
    int64_t changes[COLLATE_MAX_DIMS] = {0};
    const field *previous = NULL;
    FOR_EACH_ENTRY (each, values) {
        if (!each->field->shape || each->field->ndim != ndim)
            continue;
        for (int axis = 0; previous && axis < ndim; axis++)
            changes[axis] += previous->shape[axis] != each->field->shape[axis];
        previous = each->field;
    }
    bool is_tied;
    int found = axis_that_varies(changes, ndim, &is_tied);
    return is_tied ? SEVERAL_AXES : found;
}

static bool could_be_audio(const field *value) {
    if (!value->shape || !dtype_holds_samples(value->dtype))
        return false;
    return value->ndim == 1 ||
           (value->ndim == 2 && size_min(value->shape[0], value->shape[1]) <= MOST_CHANNELS);
}

static bool is_named_audio(const conversion *run, const char *name) {
    if (roles_name_audio(run, name) || (run->main_audio && strcmp(name, run->main_audio) == 0))
        return true;
    return !run->request.audio_field && name_is_in(name, AUDIO_NAMES);
}

static bool is_audio_column(const conversion *run, const column *values) {
    if (!is_named_audio(run, values->name))
        return false;
    int axis = varying_axis(values, 2);
    int64_t fitting = 0;
    FOR_EACH_ENTRY (each, values) {
        const field *value = each->field;
        bool is_wide = value->shape && value->ndim == 2 && axis >= 0 &&
                       value->shape[1 - axis] > MOST_CHANNELS && value->shape[axis] > 2;
        fitting += value->is_audio || (could_be_audio(value) && !is_wide);
    }
    return 2 * fitting > values->count;
}

static collate_status mark_audio(conversion *run, const column *values, collate_error *error) {
    int varying = varying_axis(values, 2);
    FOR_EACH_ENTRY (each, values) {
        field *value = each->field;
        if (!could_be_audio(value))
            continue;
        value->is_audio = true;
        if (value->ndim == 1)
            continue;
        int axis;
        TRY(requested_axis(run, values->name, 2, &axis, error));
        if (axis == NO_AXIS)
            axis = audio_time_axis(value->shape, varying);
        value->time_axis = (uint8_t)axis;
        if (axis == 1 && value->shape[0] > 1)
            note(run, "\"%s\" is [channels, samples], and is stored time first", values->name);
    }
    return COLLATE_OK;
}

static bool all_are_one_row(const column *values) {
    FOR_EACH_ENTRY (each, values) {
        if (each->field->shape && each->field->ndim == 2 && each->field->shape[0] != 1)
            return false;
    }
    return true;
}

static collate_status choose_axis(conversion *run, const column *values, const column_entry *model,
                                  int *axis, collate_error *error) {
    int ndim = model->field->ndim;
    TRY(requested_axis(run, values->name, ndim, axis, error));
    if (model->field->is_time_first)
        *axis = 0;
    if (*axis != NO_AXIS || !model->field->shape)
        return COLLATE_OK;
    *axis = varying_axis(values, ndim);
    if (*axis == SEVERAL_AXES)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: several axes of \"%s\" vary between records, and only time may. "
                    "Say which it is with --time-axis=%s:N",
                    model->item->file, values->name, values->name);
    if (*axis == NO_AXIS && ndim == 2 && name_is_in(values->name, CLIP_NAMES) &&
        all_are_one_row(values))
        *axis = 1;
    if (*axis == NO_AXIS)
        note(run,
             "\"%s\" is %s in every record, so its first axis is taken as time. "
             "--time-axis=%s:N names another",
             values->name, describe(model->field).text, values->name);
    return COLLATE_OK;
}

static collate_status mark_time_axis(conversion *run, const column *values,
                                     const column_entry *model, collate_error *error) {
    int axis, ndim = model->field->ndim;
    TRY(choose_axis(run, values, model, &axis, error));
    if (axis <= 0)
        return COLLATE_OK;
    bool is_row = ndim == 2 && model->field->shape && all_are_one_row(values);
    FOR_EACH_ENTRY (each, values) {
        if (each->field->ndim != ndim)
            continue;
        each->field->time_axis = (uint8_t)axis;
        each->field->drops_other_axis = is_row && each->field->shape;
    }
    if (is_row)
        note(run, "\"%s\" is [1, N], and is stored as N values", values->name);
    else
        note(run, "time is axis %d of \"%s\", which is stored time first", axis, values->name);
    return COLLATE_OK;
}

static void mark_numbers(const column *values) {
    bool all = name_is_boxed_number(values->name);
    FOR_EACH_ENTRY (each, values) {
        const field *value = each->field;
        all &= value->ndim == 0 || (value->shape && size_product(value->shape, value->ndim) == 1);
    }
    FOR_EACH_ENTRY (each, values)
        each->field->is_one_number = all;
}

static int stored_ndim(const field *value) {
    if (value->is_one_number)
        return 0;
    return value->is_audio || value->drops_other_axis ? 1 : value->ndim;
}

static bool same_rank(const field *a, const field *b) {
    return (a->dtype == COLLATE_TEXT) == (b->dtype == COLLATE_TEXT) &&
           stored_ndim(a) == stored_ndim(b) && a->is_audio == b->is_audio;
}

static bool same_shape(const field *a, const field *b) {
    if (!same_rank(a, b))
        return false;
    if (stored_ndim(a) < 2 || !a->shape || !b->shape)
        return true;
    for (int axis = 0; axis < a->ndim; axis++)
        if (axis != a->time_axis && a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

/* The kind that more than half have, if there is one (Boyer and Moore); else the first. */
static const column_entry *most_common(const column *values,
                                       bool (*same)(const field *, const field *)) {
    const column_entry *leader = values->entries;
    int64_t lead = 0, votes = 0;
    FOR_EACH_ENTRY (each, values) {
        if (lead == 0)
            leader = each;
        lead += same(leader->field, each->field) ? 1 : -1;
    }
    FOR_EACH_ENTRY (each, values)
        votes += same(leader->field, each->field);
    return 2 * votes > values->count ? leader : values->entries;
}

/* Python's [] and Kaldi's empty matrix do not say how wide they would be. */
static void widen_empty(conversion *run, field *value, const field *model) {
    int64_t shape[COLLATE_MAX_DIMS];
    memcpy(shape, model->shape, model->ndim * sizeof *shape);
    shape[model->time_axis] = 0;
    field widened = *model;
    widened.shape = arena_copy(&run->arena, shape, model->ndim * sizeof *shape);
    widened.load = NULL;
    widened.data = "";
    field_replace(value, widened);
}

collate_status shapes_settle(conversion *run, const column *values, collate_error *error) {
    mark_numbers(values);
    if (is_audio_column(run, values))
        TRY(mark_audio(run, values, error));
    const column_entry *model = most_common(values, same_rank);
    if (stored_ndim(model->field) > 1)
        TRY(mark_time_axis(run, values, model, error));
    const field *usual = most_common(values, same_shape)->field;
    FOR_EACH_ENTRY (each, values) {
        if (same_shape(each->field, usual))
            continue;
        if (is_empty(each->field) && usual->shape && usual->ndim > 0)
            widen_empty(run, each->field, usual);
        else
            item_reject(run, each->item, "field \"%s\" is %s of %s, but in other records %s of %s",
                        values->name, describe(each->field).text,
                        collate_dtype_name(each->field->dtype), describe(usual).text,
                        collate_dtype_name(usual->dtype));
    }
    return COLLATE_OK;
}
