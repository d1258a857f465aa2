/* Giving each bin of feats mean 0 and deviation 1, over its record or by a file of statistics. */
#include <math.h>
#include <stdlib.h>

#include "base/json_file.h"
#include "transforms/table.h"

static collate_status read_list(const json_t *root, const char *name, int width, float *into,
                                collate_error *error) {
    const json_t *list = json_object_get(root, name);
    if (!json_is_array(list))
        return REFUSE(error, "it has no list \"%s\"", name);
    if (json_array_size(list) != (size_t)width)
        return REFUSE(error, "\"%s\" has %zu values, but feats has %d bins", name,
                      json_array_size(list), width);
    for (int i = 0; i < width; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        into[i] = (float)json_number_value(item);
        if (!json_is_number(item) || !isfinite(into[i]))
            return REFUSE(error, "value %d of \"%s\" is not a number", i, name);
    }
    return COLLATE_OK;
}

static collate_status read_moments(const json_t *root, int width, float *moments,
                                   collate_error *error) {
    TRY(read_list(root, "mean", width, moments, error));
    TRY(read_list(root, "std", width, moments + width, error));
    for (float *deviation = moments + width; deviation < moments + width + width; deviation++) {
        if (*deviation < 0)
            return REFUSE(error, "\"std\" has a negative value");
        *deviation = 1 / (*deviation + DEVIATION_GUARD);
    }
    return COLLATE_OK;
}

static collate_status load_moments(const char *path, op_spec *spec, collate_error *error) {
    spec->edits.moments = calloc(2 * (size_t)spec->width, sizeof(float));
    if (!spec->edits.moments)
        return FAIL_MEMORY(error);
    json_t *root;
    collate_status status = json_file_read(path, &root, error);
    if (status == COLLATE_OK)
        status = read_moments(root, spec->width, spec->edits.moments, error);
    json_decref(root);
    if (status != COLLATE_OK)
        error_prefix(error, "option normalize_stats: %s", path);
    return status;
}

int64_t normalize_choose(const settings *settings) {
    if (settings->normalize != UNSET)
        return settings->normalize;
    if (settings->normalize_stats)
        return NORMALIZE_GLOBAL;
    return settings->features == FEATURES_NEMO ? NORMALIZE_UTTERANCE : NORMALIZE_NONE;
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    const settings *settings = inputs->settings;
    int64_t by = normalize_choose(settings);
    if (by == NORMALIZE_NONE)
        return COLLATE_OK;
    int field;
    transform *self;
    TRY(need_frames(pipeline, inputs, "normalize", &field, error));
    TRY(pipeline_add(pipeline, &normalize_transform, sizeof *self, field, &self, error));
    self->op->edits.by_record = by == NORMALIZE_UTTERANCE;
    if (by != NORMALIZE_GLOBAL)
        return COLLATE_OK;
    if (!settings->normalize_stats)
        return REFUSE(error, "option normalize=global needs normalize_stats: a file with the "
                             "output of `collate-inspect stats`");
    return load_moments(settings->normalize_stats, self->op, error);
}

const transform_type normalize_transform = {.configure = configure};
