/* The magnitude of the FFT of a whole clip. */
#include "transforms/table.h"

static int64_t length(const transform *self, const draw_key *key, int64_t samples) {
    (void)self, (void)key;
    return spectrum_length(samples);
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    if (!inputs->settings->fft_mag)
        return COLLATE_OK;
    TRY(need_audio(inputs, "fft_mag", error));
    int field = pipeline_add_field(pipeline, inputs, "fft_mag");
    TRY(pipeline_emit(pipeline, OP_SPECTRUM, "fft_mag", inputs->audio, field, error));
    pipeline->fields[field].rate = 0;
    pipeline->fields[field].computed =
        (collate_field){.name = "fft_mag", .dtype = COLLATE_FLOAT32, .ndim = 1};
    return pipeline_add(pipeline, &fft_mag_transform, sizeof(transform), field, NULL, error);
}

const transform_type fft_mag_transform = {.configure = configure, .length = length};
