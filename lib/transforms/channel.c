/* One channel from several: a sum of one term. */
#include <string.h>

#include "base/text.h"
#include "transforms/table.h"

enum { RANDOM = CHANNELS_AVERAGED - 1 };

typedef struct {
    transform head;
    char *index;
    int64_t chosen, count;
} channel;

static const option keys[] = {
    KEY(channel, index, "index", MIXED, CHOICES("integer|mean|random"), NULL,
        "The channel, from 0; their average; or any one. Default: mean.")};
static const draw_info draws[] = {{"index", COLLATE_INT64, -1}};

static void draw(const transform *head, const row_state *row) {
    const channel *self = (const channel *)head;
    random_stream random = draw_start(head, &row->key);
    if (self->chosen != CHANNELS_AVERAGED)
        draws_in(head, row, 0)->integer =
            self->chosen == RANDOM ? random_below(&random, self->count) : self->chosen;
    for (const pipeline_node *node = head->nodes; node < head->nodes_end; node++)
        row->shapes[node->position].is_bypassed = self->count == 1;
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    int64_t index = draws_in(node->owner, row, 0)->integer;
    into->terms->count = into->terms->length;
    into->terms->gain = 1;
    into->terms->channel = index < 0 ? CHANNELS_AVERAGED : (int32_t)index;
}

static collate_status parse_index(channel *self, collate_error *error) {
    if (!self->index || strcmp(self->index, "mean") == 0)
        self->chosen = CHANNELS_AVERAGED;
    else if (strcmp(self->index, "random") == 0)
        self->chosen = RANDOM;
    else if (!text_to_integer(self->index, &self->chosen) || self->chosen < 0 ||
             self->chosen >= self->count)
        return REFUSE(error,
                      "key index: expected mean, random or a channel from 0 to %d, not \"%s\"",
                      (int)self->count - 1, self->index);
    return COLLATE_OK;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_SUM, .is_partial = true, .can_bypass = true,
                                   .describe = describe};
    channel *self = (channel *)head;
    self->count = pipeline->nodes[head->input].facts.width;
    TRY(parse_index(self, error));
    for (int field = 0, count = (int)pipeline->field_count; field < count; field++) {
        pipeline_node *node = pipeline_node_of(pipeline, (size_t)field);
        if (node->facts.width != self->count || !takes_audio_field(head, pipeline, field))
            continue;
        TRY(pipeline_emit(pipeline, head, &type, field, head->output, &node, error));
        node->facts.width = node->op->width = node->facts.ndim = 1;
        node->op->summing = (summing){MEASURE_NONE, .is_audio = true};
    }
    return COLLATE_OK;
}

const transform_type channel_transform = {
    NAMED("channel", "Makes one channel of several. Without field or output, it takes every audio "
                     "field that has as many. Draws: index."),
    .size = sizeof(channel),
    KEYS(keys),
    .is_always = true,
    .purpose = RANDOM_CHANNEL,
    DRAWS(draws),
    .configure = configure,
    .draw = draw};
