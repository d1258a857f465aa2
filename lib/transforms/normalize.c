/* Giving each bin of feats mean 0 and deviation 1, over its record, over its frame or by given
 * statistics. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_file.h"
#include "transforms/table.h"

enum { BY_UTTERANCE, BY_MEAN, BY_GLOBAL, BY_FIXED, BY_FRAME };

typedef struct {
    transform head;
    int64_t by;
    char *stats;
    double mean, std;
} normalize;

static const option keys[] = {
    KEY(normalize, by, "by", CHOICE, CHOICES("utterance|mean|global|fixed|frame"), "utterance",
        "Each bin's mean and deviation over the record; only that mean; those in stats; one "
        "mean and std for all; or each frame's own."),
    KEY(normalize, stats, "stats", PATH, NONE, NULL,
        "For global: the JSON file that `collate-inspect stats` prints."),
    KEY(normalize, mean, "mean", NUMBER, RANGE(-INT32_MAX, INT32_MAX), NULL,
        "For fixed. Default: 0."),
    KEY(normalize, std, "std", NUMBER, RANGE(0, INT32_MAX), NULL, "For fixed. Default: 1.")};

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

static collate_status make_moments(op_spec *spec, collate_error *error) {
    spec->edits.moments = calloc(2 * (size_t)spec->width, sizeof(float));
    return spec->edits.moments ? COLLATE_OK : FAIL_MEMORY(error);
}

static collate_status load_moments(const char *path, const char *key, op_spec *spec,
                                   collate_error *error) {
    TRY(make_moments(spec, error));
    json_t *root;
    collate_status status = json_file_read(path, &root, error);
    if (status == COLLATE_OK)
        status = read_moments(root, spec->width, spec->edits.moments, error);
    json_decref(root);
    if (status != COLLATE_OK)
        error_prefix(error, "option %s: %s", key, path);
    return status;
}

int64_t normalize_choose(int64_t by, const char *stats, int64_t features) {
    if (by != UNSET)
        return by;
    if (stats)
        return NORMALIZE_GLOBAL;
    return features == FEATURES_NEMO ? NORMALIZE_UTTERANCE : NORMALIZE_NONE;
}

collate_status normalize_frames(pipeline_node *node, int64_t by, const char *stats,
                                collate_error *error) {
    if (by == NORMALIZE_NONE)
        return COLLATE_OK;
    node->edit_stage = EDIT_NORMALIZE;
    node->op->edits.by_record = by == NORMALIZE_UTTERANCE;
    if (by != NORMALIZE_GLOBAL)
        return COLLATE_OK;
    if (!stats)
        return REFUSE(error, "option normalize=global needs normalize_stats: a file with the "
                             "output of `collate-inspect stats`");
    return load_moments(stats, "normalize_stats", node->op, error);
}

static collate_status fix_moments(const normalize *self, op_spec *spec, collate_error *error) {
    if (isnan(self->mean) && isnan(self->std))
        return REFUSE(error, "by=fixed needs the key mean or std");
    if (self->std < FLT_MIN)
        return REFUSE(error, "option std must be more than 0");
    TRY(make_moments(spec, error));
    for (int i = 0; i < spec->width; i++) {
        spec->edits.moments[i] = isnan(self->mean) ? 0 : (float)self->mean;
        spec->edits.moments[spec->width + i] = isnan(self->std) ? 1 : (float)(1 / self->std);
    }
    return COLLATE_OK;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    const normalize *self = (normalize *)head;
    pipeline_node *node;
    TRY(find_editor(head, pipeline, EDIT_NORMALIZE, self->by != BY_FRAME, &node, error));
    if (head->option)
        return normalize_frames(node, self->by, self->stats, error);
    if ((self->by == BY_GLOBAL) != (self->stats != NULL))
        return REFUSE(error, "by=global and the key stats go together. That is a file with the "
                             "output of `collate-inspect stats`.");
    if (self->by == BY_FIXED)
        return fix_moments(self, node->op, error);
    if (!isnan(self->mean) || !isnan(self->std))
        return REFUSE(error, "the keys mean and std have no effect without by=fixed");
    if (self->by == BY_GLOBAL)
        return load_moments(self->stats, "stats", node->op, error);
    node->op->edits.by_frame = self->by == BY_FRAME;
    node->op->edits.by_record = self->by != BY_FRAME;
    node->op->edits.keeps_scale = self->by == BY_MEAN;
    return COLLATE_OK;
}

/* `by` then has the option's values. */
static collate_status from_options(transform *head, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn;
    normalize *self = (normalize *)head;
    self->by = normalize_choose(settings->normalize, settings->normalize_stats, settings->features);
    head->option = self->by == NORMALIZE_NONE ? NULL : "normalize";
    if (settings->normalize_stats && !(self->stats = strdup(settings->normalize_stats)))
        return FAIL_MEMORY(error);
    return COLLATE_OK;
}

const transform_type normalize_transform = {
    NAMED("normalize", "Takes a mean from each bin, and divides it by a deviation."),
    .size = sizeof(normalize),
    KEYS(keys),
    .works_on = ON_FRAMES,
    .from_options = from_options,
    .configure = configure};
