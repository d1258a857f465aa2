/* collate-inspect stats: each bin's mean and deviation over all frames, for normalize=global. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "common/json.h"
#include "inspect/inspect.h"

typedef struct {
    const char *field;
    int64_t width, frames;
    double *means, *squares; /* about the running mean, which loses nothing over a billion frames */
    float *values;
} tally;

enum { CHUNK_FRAMES = 256 };

static void count_frame(tally *self, const float *frame) {
    double share = 1 / (double)++self->frames;
    for (int64_t i = 0; i < self->width; i++) {
        double offset = frame[i] - self->means[i];
        self->means[i] += offset * share;
        self->squares[i] += offset * (frame[i] - self->means[i]);
    }
}

static collate_status start_tally(tally *self, const collate_tensor *feats, collate_error *error) {
    self->width = size_product(feats->shape + 2, feats->ndim - 2);
    self->means = calloc((size_t)self->width + 1, sizeof *self->means);
    self->squares = calloc((size_t)self->width + 1, sizeof *self->squares);
    self->values = calloc((size_t)self->width + 1, CHUNK_FRAMES * sizeof *self->values);
    return self->means && self->squares && self->values ? COLLATE_OK : FAIL_MEMORY(error);
}

static collate_status count_batch(tally *self, const collate_batch *batch, collate_error *error) {
    const collate_tensor *feats = collate_batch_get(batch, self->field);
    const int64_t *lengths = inspect_lengths(batch, self->field);
    if (!feats || feats->ndim < 2 || !lengths)
        return REFUSE(error, "field \"%s\" is not an array", self->field);
    const bool *valid = collate_batch_get(batch, "record_valid")->host;
    const char *const *keys = collate_batch_get(batch, "record_key")->host;
    if (!self->values)
        TRY(start_tally(self, feats, error));
    for (int64_t row = 0; row < feats->shape[0]; row++) {
        for (int64_t first = 0; valid[row] && first < lengths[row]; first += CHUNK_FRAMES) {
            int64_t count = size_min(CHUNK_FRAMES, lengths[row] - first);
            TRY(collate_tensor_read(feats, (row * feats->shape[1] + first) * self->width,
                                    count * self->width, self->values, error));
            int64_t bad = find_non_finite(self->values, COLLATE_FLOAT32, count * self->width);
            if (bad >= 0)
                return FAIL(error, COLLATE_ERROR_DATA,
                            "record \"%s\": frame %" PRId64 " of %s holds NaN or infinity",
                            keys[row], first + bad / self->width, self->field);
            for (int64_t i = 0; i < count; i++)
                count_frame(self, self->values + i * self->width);
        }
    }
    return COLLATE_OK;
}

static collate_status print_tally(const tally *self, collate_error *error) {
    if (self->frames < 2)
        return FAIL(error, COLLATE_ERROR_DATA, "there are too few frames for statistics");
    json_t *means = json_array(), *deviations = json_array();
    bool failed = false;
    for (int64_t i = 0; i < self->width; i++) {
        double deviation = sqrt(self->squares[i] / (double)(self->frames - 1));
        failed |= json_array_append_new(means, json_real(self->means[i])) != 0;
        failed |= json_array_append_new(deviations, json_real(deviation)) != 0;
    }
    json_t *all =
        json_pack("{sIsoso}", "frames", (json_int_t)self->frames, "mean", means, "std", deviations);
    if (failed)
        json_decref(all);
    TRY(json_print(failed ? NULL : all, JSON_REAL_PRECISION(9), error));
    putchar('\n');
    return COLLATE_OK;
}

/* ---- The trainer's own options can be given, so undo those that would skew the figures ---- */

typedef struct {
    const char *field;
    bool is_normalized;  /* that field, by now */
    json_t *normalizers; /* which are to be switched off */
    int failed;
} undoing;

static bool has(const json_t *transform, const char *key, const char *value) {
    const char *text = json_string_value(json_object_get(transform, key));
    return text && strcmp(text, value) == 0;
}

/* The field that it leaves its result in, if it makes or edits frames. */
static const char *field_of(const json_t *transform, const char *usual) {
    const char *output = json_string_value(json_object_get(transform, "output"));
    const char *field = json_string_value(json_object_get(transform, "field"));
    if (output)
        return output;
    return field && !has(transform, "type", "features") ? field : usual;
}

/* Takes `keys` over. Unlike one that is removed, the transform still gives its output. */
static void change(undoing *self, json_t *transform, json_t *keys) {
    self->failed |= json_object_update(transform, keys);
    json_decref(keys);
}

static void switch_off(undoing *self, json_t *normalizer) {
    if (has(normalizer, "type", "features"))
        change(self, normalizer, json_pack("{ss sn}", "normalize", "none", "normalize_stats"));
    else
        change(self, normalizer,
               json_pack("{si sn sn sn sn}", "p", 0, "by", "stats", "mean", "std"));
}

static void undo_normalizer(undoing *self, json_t *item, bool is_ours) {
    bool is_global = has(item, "by", "global") || has(item, "normalize", "global") ||
                     json_is_string(json_object_get(item, "normalize_stats"));
    /* The figures are for this one, so what comes before it must stay. */
    if (is_global && is_ours && !self->is_normalized)
        json_array_clear(self->normalizers);
    self->is_normalized |= is_global && is_ours;
    if (is_global)
        switch_off(self, item); /* its file need not exist yet */
    else
        self->failed |= json_array_append(self->normalizers, item);
}

/* `item` is a transform, or a list of them. */
static void undo(undoing *self, json_t *item, const char *usual_field) {
    const char *field = field_of(item, usual_field);
    bool is_ours = strcmp(field, self->field) == 0;
    if (has(item, "type", "mask") || has(item, "type", "warp") || has(item, "type", "substitute"))
        change(self, item, json_pack("{si}", "p", 0));
    else if (has(item, "type", "normalize") || has(item, "type", "features"))
        undo_normalizer(self, item, is_ours);
    else if (has(item, "type", "stack") && is_ours && self->is_normalized)
        change(self, item, json_pack("{si si}", "frames", 1, "stride", 1));
    else if (has(item, "type", "crop") && self->is_normalized)
        change(self, item,
               json_pack("{sn sn sI sb}", "short", "seconds", "length", (json_int_t)1 << 40,
                         "shortest", false));
    const json_t *list = json_is_array(item) ? item : json_object_get(item, "choices");
    for (size_t i = 0; i < json_array_size(list); i++)
        undo(self, json_array_get(list, i), field);
}

static collate_status undo_transforms(const inspection *inspection, collate_error *error) {
    json_t *list;
    TRY(inspect_transforms(inspection, &list, error));
    undoing undoing = {inspection->feats, .normalizers = json_array()};
    undo(&undoing, list, "feats");
    for (size_t i = 0; i < json_array_size(undoing.normalizers); i++)
        switch_off(&undoing, json_array_get(undoing.normalizers, i));
    json_decref(undoing.normalizers);
    char *text = undoing.failed ? NULL : json_dumps(list, 0);
    json_decref(list);
    if (!text)
        return FAIL_MEMORY(error);
    collate_status status = collate_options_set(inspection->options, "transforms", text, error);
    free(text);
    return status;
}

static collate_status open_plain(const inspection *inspection, collate_loader **loader,
                                 collate_error *error) {
    static const char *const plain[][2] = {
        {"normalize", "none"}, {"drop_last", "false"}, {"rank", "0"},      {"world_size", "1"},
        {"time_masks", "0"},   {"freq_masks", "0"},    {"time_warp", "0"}, {"layout", ""},
        {"positions", ""},     {"rename", ""}};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        TRY(collate_options_set(inspection->options, plain[i][0], plain[i][1], error));
    TRY(collate_options_set(inspection->options, "fields", inspection->feats, error));
    TRY(inspect_set_for_field(inspection, "dtype", inspection->feats, "float32", error));
    collate_status status;
    if (collate_options_get(inspection->options, "transforms")) {
        TRY(undo_transforms(inspection, error));
        /* It would warn that those which give other fields have no effect. */
        status = inspect_open_quietly(inspection, loader, error);
    } else {
        status = collate_loader_open(inspection->path, inspection->options, loader, error);
    }
    if (status == COLLATE_ERROR_ARGUMENT)
        error_prefix(error, "stats needs feats, stored or computed, or another field in --feats");
    return status;
}

collate_status inspect_stats(const inspection *inspection, collate_error *error) {
    collate_loader *loader;
    TRY(open_plain(inspection, &loader, error));
    tally tally = {.field = inspection->feats};
    collate_status status = COLLATE_OK;
    for (int64_t step = 0; step < inspection->steps && status == COLLATE_OK; step++) {
        collate_batch *batch;
        status = collate_loader_next(loader, COLLATE_NO_STREAM, &batch, error);
        if (status == COLLATE_OK)
            status = count_batch(&tally, batch, error);
        collate_batch_release(batch);
    }
    collate_loader_close(loader);
    if (status >= COLLATE_OK)
        status = print_tally(&tally, error);
    free(tally.means);
    free(tally.squares);
    free(tally.values);
    return status;
}
