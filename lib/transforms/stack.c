/* Joining neighbouring frames, for a lower frame rate. */
#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t frames, stride;
} stack;

static const option keys[] = {
    KEY(stack, frames, "frames", INTEGER, RANGE(1, 1024), NULL, "Required: how many make a row."),
    KEY(stack, stride, "stride", INTEGER, RANGE(1, 1024), NULL,
        "Frames from one row to the next. Default: frames.")};

static int64_t length(const pipeline_node *node, const draw_key *key, int64_t frames) {
    (void)key;
    return size_ceil_div(frames, node->op->gathering.stride);
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_GATHER, .length = length};
    const stack *self = (stack *)head;
    if (self->frames == UNSET)
        return REFUSE(error, "it needs the key frames, as in \"frames\": 2");
    int stride = (int)(self->stride == UNSET ? self->frames : self->stride);
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, head, &type, head->input_field, head->output, &node, error));
    node->op->gathering = (gathering){GATHER_STACK, .joined = (int)self->frames, .stride = stride};
    node->facts.width = node->op->width *= (int)self->frames;
    node->facts.ndim = 2;
    node->facts.rate /= stride;
    node->facts.fixed_input = node->facts.fixed_length = 0;
    return COLLATE_OK;
}

const transform_type stack_transform = {
    NAMED("stack",
          "Puts frames side by side. T frames give T/stride rows, rounded up. Row j starts "
          "at frame j * stride - (frames - 1)/2, and the first and last frame stand for "
          "those beyond them."),
    .size = sizeof(stack),
    KEYS(keys),
    .works_on = ON_FRAMES,
    .lengths = DERIVES_LENGTHS,
    .is_always = true,
    .configure = configure};
