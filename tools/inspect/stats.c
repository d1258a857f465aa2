/* collate-inspect stats: each bin's mean and deviation over all frames, for normalize=global. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/size.h"
#include "common/json.h"
#include "inspect/inspect.h"

typedef struct {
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
    const collate_tensor *feats = collate_batch_get(batch, "feats");
    if (feats->ndim < 2)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "field \"feats\" is not an array");
    const int64_t *lengths = collate_batch_get(batch, "feats_lengths")->host;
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
                            "record \"%s\": frame %" PRId64 " of feats holds NaN or infinity",
                            keys[row], first + bad / self->width);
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

/* The trainer's own options can be given, so undo those that would skew the figures. */
static collate_status open_plain(const inspection *inspection, collate_loader **loader,
                                 collate_error *error) {
    static const char *const plain[][2] = {{"fields", "feats"},        {"dtype", "feats:float32"},
                                           {"layout", "feats:padded"}, {"normalize", "none"},
                                           {"drop_last", "false"},     {"rank", "0"},
                                           {"world_size", "1"},        {"time_masks", "0"},
                                           {"freq_masks", "0"},        {"time_warp", "0"}};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        TRY(collate_options_set(inspection->options, plain[i][0], plain[i][1], error));
    collate_status status =
        collate_loader_open(inspection->path, inspection->options, loader, error);
    if (status == COLLATE_ERROR_ARGUMENT)
        error_prefix(error, "stats needs feats, stored or computed with --features");
    return status;
}

collate_status inspect_stats(const inspection *inspection, collate_error *error) {
    collate_loader *loader;
    TRY(open_plain(inspection, &loader, error));
    tally tally = {0};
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
