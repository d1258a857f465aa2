#include "loader/transforms.h"

#include <string.h>

#include "dataset/schema.h"
#include "features/definition.h"

static void drop_instance(const transforms *transforms, transform *transform) {
    if (transform->instance)
        transforms->backend->table->transform_destroy(transforms->backend->context,
                                                      transform->instance);
    transform->instance = NULL;
}

static void undefine(const transforms *transforms, transform *transform) {
    drop_instance(transforms, transform);
    definition_free(&transform->spec);
    transform->is_defined = false;
}

void transforms_free(transforms *transforms) {
    for (int i = 0; i < TRANSFORM_COUNT; i++)
        undefine(transforms, &transforms->items[i]);
}

static collate_status check_audio(const char *option, const collate_field *fields, int audio,
                                  collate_error *error) {
    if (audio < 0)
        return REFUSE(error,
                      "option %s needs audio, and no field is known to hold it. Name one with the "
                      "option audio_field.",
                      option);
    if (field_width(&fields[audio]) != 1)
        return REFUSE(error,
                      "option %s needs audio of one channel, but field \"%s\" has %d. Convert it "
                      "without --channel=keep.",
                      option, fields[audio].name, (int)field_width(&fields[audio]));
    return COLLATE_OK;
}

static collate_status define_computed_feats(transforms *transforms, const settings *settings,
                                            int rate, collate_error *error) {
    transform *feats = &transforms->items[TRANSFORM_FOR_FEATS];
    if (feats->is_defined && transforms->rate == rate)
        return COLLATE_OK;
    undefine(transforms, feats);
    transforms->rate = rate;
    feats->spec.kind = TRANSFORM_FEATURES;
    TRY(define_spectrogram(settings, rate, &feats->spec, error));
    return define_finishing(settings, &feats->spec, error);
}

static collate_status define_stored_feats(transforms *transforms, const settings *settings,
                                          const collate_field *fields, size_t count,
                                          collate_error *error) {
    transform *feats = &transforms->items[TRANSFORM_FOR_FEATS];
    feats->source = 0;
    while (feats->source < count && strcmp(fields[feats->source].name, "feats") != 0)
        feats->source++;
    if (feats->source == count || fields[feats->source].ndim == 0)
        return REFUSE(error,
                      "option %s works on feats, which the records do not have. Compute them with "
                      "the option features.",
                      finishing_option(settings));
    int64_t width = field_width(&fields[feats->source]);
    if (width == 0 || width > MOST_FINISHED_BINS)
        return REFUSE(error, "option %s: a frame of feats must have 1 to %d values",
                      finishing_option(settings), MOST_FINISHED_BINS);
    if (feats->is_defined && feats->spec.width == width)
        return COLLATE_OK;
    undefine(transforms, feats);
    feats->spec = (transform_spec){.kind = TRANSFORM_FINISH, .width = (int)width};
    return define_finishing(settings, &feats->spec, error);
}

collate_status transforms_define(transforms *transforms, const settings *settings,
                                 const collate_field *fields, size_t count, int audio,
                                 collate_error *error) {
    transform *spectrum = &transforms->items[TRANSFORM_FOR_FFT_MAG];
    transform *feats = &transforms->items[TRANSFORM_FOR_FEATS];
    TRY(check_unused_feature_options(settings, error));
    spectrum->name = "fft_mag";
    feats->name = "feats";
    spectrum->source = feats->source = (size_t)audio;
    if (settings->fft_mag) {
        TRY(check_audio("fft_mag", fields, audio, error));
        spectrum->spec.kind = TRANSFORM_SPECTRUM;
        spectrum->spec.width = 1;
        spectrum->is_defined = true;
    }
    if (settings->features != UNSET) {
        TRY(check_audio("features", fields, audio, error));
        TRY(define_computed_feats(transforms, settings, fields[audio].sample_rate, error));
        feats->is_defined = true;
    } else if (finishing_option(settings)) {
        TRY(define_stored_feats(transforms, settings, fields, count, error));
        feats->is_defined = true;
    }
    return COLLATE_OK;
}

collate_status transforms_define_speed(transforms *transforms, const settings *settings,
                                       const collate_field *fields, int audio,
                                       collate_error *error) {
    transform *speed = &transforms->items[TRANSFORM_FOR_SPEED];
    TRY(check_audio("speed", fields, audio, error));
    *speed = (transform){true, "speed", (size_t)audio, .spec = {TRANSFORM_RESAMPLE, .width = 1}};
    return define_resampling(settings, &speed->spec, error);
}

/* Doubling keeps a collator from making instances again and again. */
static int64_t grown(int64_t have, int64_t need) {
    return need <= have ? have : size_max(need, size_mul(have, 2));
}

collate_status transform_reserve(transforms *transforms, transform *transform,
                                 const backend *backend, int64_t rows, int64_t longest, int64_t sum,
                                 collate_error *error) {
    transform_spec *spec = &transform->spec;
    if (transform->instance && rows <= spec->rows && longest <= spec->longest && sum <= spec->sum)
        return COLLATE_OK;
    if (longest > LONGEST_TRANSFORMED)
        return REFUSE(error, "cannot compute %s for a record of length %lld; the most is %d",
                      transform->name, (long long)longest, LONGEST_TRANSFORMED);
    drop_instance(transforms, transform);
    transforms->backend = backend;
    spec->rows = grown(spec->rows, rows);
    spec->longest = size_min(grown(spec->longest, longest), LONGEST_TRANSFORMED);
    spec->sum = grown(spec->sum, sum);
    collate_status status =
        backend->table->transform_create(backend->context, spec, &transform->instance, error);
    if (status != COLLATE_OK) /* or one outsized batch would fail all that follow */
        spec->rows = spec->longest = spec->sum = 0;
    return status;
}

int64_t transform_length(const transform *transform, int64_t source_length) {
    switch (transform->spec.kind) {
    case TRANSFORM_SPECTRUM: return spectrum_length(source_length);
    case TRANSFORM_FEATURES: return spectrogram_length(&transform->spec.spectrogram, source_length);
    default: return source_length;
    }
}

int64_t transform_fixed_length(const transform *transform) {
    int64_t samples = transform->spec.spectrogram.fixed_samples;
    return samples ? transform_length(transform, samples) : 0;
}

collate_field transform_field(const transform *transform, const collate_field *source) {
    if (transform->spec.kind == TRANSFORM_FINISH)
        return *source;
    return (collate_field){
        .name = transform->name,
        .dtype = COLLATE_FLOAT32,
        .ndim = transform->spec.kind == TRANSFORM_SPECTRUM ? 1 : 2,
        .shape = {transform_length(transform, source->shape[0]), transform->spec.width},
        .total_length = SIZE_HUGE};
}
