/* What the options do to frames, computed or stored. */
#include <math.h>
#include <stdlib.h>

#include "base/json_file.h"
#include "features/definition.h"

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

static collate_status load_moments(const char *path, transform_spec *spec, collate_error *error) {
    spec->finishing.moments = calloc(2 * (size_t)spec->width, sizeof(float));
    if (!spec->finishing.moments)
        return FAIL_MEMORY(error);
    json_t *root;
    collate_status status = json_file_read(path, &root, error);
    if (status == COLLATE_OK)
        status = read_moments(root, spec->width, spec->finishing.moments, error);
    json_decref(root);
    if (status != COLLATE_OK)
        error_prefix(error, "option normalize_stats: %s", path);
    return status;
}

static int64_t choose_normalization(const settings *settings) {
    if (settings->normalize != UNSET)
        return settings->normalize;
    if (settings->normalize_stats)
        return NORMALIZE_GLOBAL;
    return settings->features == FEATURES_NEMO ? NORMALIZE_UTTERANCE : NORMALIZE_NONE;
}

collate_status define_finishing(const settings *settings, transform_spec *spec,
                                collate_error *error) {
    int64_t normalize = choose_normalization(settings);
    spec->finishing.by_record = normalize == NORMALIZE_UTTERANCE;
    spec->finishing.warps = settings->time_warp > 0;
    spec->finishing.time_masks = (int)settings->time_masks;
    spec->finishing.freq_masks = (int)settings->freq_masks;
    spec->finishing.mask_value = (float)settings->masked_value;
    if (normalize != NORMALIZE_GLOBAL)
        return COLLATE_OK;
    if (!settings->normalize_stats)
        return REFUSE(error, "option normalize=global needs normalize_stats: a file with the "
                             "output of `collate-inspect stats`");
    return load_moments(settings->normalize_stats, spec, error);
}

const char *finishing_option(const settings *settings) {
    return choose_normalization(settings) != NORMALIZE_NONE ? "normalize"
           : settings->time_masks                           ? "time_masks"
           : settings->freq_masks                           ? "freq_masks"
           : settings->time_warp                            ? "time_warp"
                                                            : NULL;
}
