/* The magnitude of the FFT of a whole clip. */
#include "transforms/table.h"

static int64_t length(const pipeline_node *node, const draw_key *key, int64_t samples) {
    (void)node, (void)key;
    return spectrum_length(samples);
}

static collate_status configure(transform *self, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_SPECTRUM, .length = length};
    pipeline_node *node;
    TRY(need_one_channel(self, pipeline, error));
    TRY(pipeline_emit(pipeline, self, &type, self->input_field,
                      self->output ? self->output : self->type->gives, &node, error));
    node->facts = (node_facts){
        .width = 1, .clock = NO_CLOCK, .ndim = 1, .is_computed = true, .is_float32 = true};
    return COLLATE_OK;
}

static collate_status from_options(transform *self, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn, (void)error;
    self->option = settings->fft_mag ? "fft_mag" : NULL;
    return COLLATE_OK;
}

const transform_type fft_mag_transform = {
    NAMED("fft_mag",
          "The magnitude of the FFT of the whole clip: N/2 + 1 values for N samples. Its "
          "default output is fft_mag."),
    .size = sizeof(transform),
    .gives = "fft_mag",
    .lengths = DERIVES_LENGTHS,
    .is_always = true,
    .from_options = from_options,
    .configure = configure};
