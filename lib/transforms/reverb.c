/* Convolving a clip with an impulse response. */
#include <inttypes.h>

#include "plan/lengths.h"
#include "transforms/partner.h"

enum { SHIFT_PEAK, SHIFT_NONE };
enum { LONGEST_RESPONSE = 1 << 22 };

typedef struct {
    transform head;
    partner partner;
    int64_t shift;
    int response; /* its node */
} reverb;

static const option keys[] = {
    KEY(reverb, partner.path, "dataset", PATH, NONE, NULL, "Required: the impulse responses."),
    KEY(reverb, shift, "shift", CHOICE, CHOICES("peak|none"), "peak",
        "With peak, the response's largest value lies at delay 0, so the clip stays in step."),
    PARTNER_RATE_KEY(reverb)};
static const draw_info draws[] = {{"record", COLLATE_INT64, -1}};

static void draw(const transform *head, const row_state *row) {
    const reverb *self = (const reverb *)head;
    random_stream random = draw_start(head, &row->key);
    int64_t record = random_below(&random, self->partner.records->count);
    draws_in(head, row, 0)->integer = record;
    partner_choose(&self->partner, self->response, record, row);
    row->shapes[head->node].is_bypassed = row->shapes[self->response].length == 0;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_CONVOLVE, .can_bypass = true};
    reverb *self = (reverb *)head;
    if (!self->partner.path)
        return REFUSE(error, "it needs the key dataset, with the impulse responses");
    TRY(partner_open(&self->partner, head, pipeline, error));
    TRY(partner_add(&self->partner, head, pipeline, false, &self->response, error));
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, head, &type, head->input_field, head->output, &node, error));
    pipeline_add_input(pipeline, node, self->response);
    node->op->shifts_to_peak = self->shift == SHIFT_PEAK;
    node->op->longest_response = pipeline_length(pipeline, self->response, LENGTH_MOST, ANY_RECORD);
    if (node->op->longest_response > LONGEST_RESPONSE)
        return REFUSE(error, "%s has a response of %" PRId64 " samples; the most is %d",
                      self->partner.path, node->op->longest_response, LONGEST_RESPONSE);
    return COLLATE_OK;
}

const transform_type reverb_transform = {
    NAMED("reverb", "Convolves the audio with an impulse response, and keeps each channel's length "
                    "and power. Draws: record."),
    .size = sizeof(reverb),
    KEYS(keys),
    .purpose = RANDOM_REVERB,
    DRAWS(draws),
    .configure = configure,
    .draw = draw};
