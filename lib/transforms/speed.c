/* Playing a clip at a random speed, by resampling it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "transforms/table.h"

typedef struct {
    transform head;
    setting_list factors;
} speed;

enum { PARTS = 1000 }; /* of a speed, which bounds its filter's phases */

static const option keys[] = {
    KEY(speed, factors, "factors", REALS, RANGE(0, INT32_MAX), NULL,
        "Required: up to 16 factors from 0.5 to 2, with at most three decimals.")};

enum { INDEX, FACTOR };
static const draw_info draws[] = {{"index", COLLATE_INT64, -1}, {"factor", COLLATE_FLOAT32, 1}};

static int draw_index(const transform *self, const draw_key *key) {
    random_stream random = draw_start(self, key);
    return (int)random_below(&random, (int64_t)((const speed *)self)->factors.count);
}

static int64_t length(const pipeline_node *node, const draw_key *key, int64_t samples) {
    int index = key->epoch < 0 ? -1 : draw_index(node->owner, key);
    return resampling_length(node, index, key->epoch, samples);
}

static const node_type speed_node = RESAMPLING_NODE(length);

static void draw(const transform *self, const row_state *row) {
    int index = draw_index(self, &row->key);
    draws_in(self, row, INDEX)->integer = index;
    draws_in(self, row, FACTOR)->real = ((const speed *)self)->factors.items[index].real;
    for (const pipeline_node *node = self->nodes; node < self->nodes_end; node++)
        resampling_choose(node, index, row);
}

static collate_status make_filters(const speed *self, resampling *all, collate_error *error) {
    const setting_list *factors = &self->factors;
    if (factors->count > MOST_RATIOS)
        return REFUSE(error, "%s takes at most %d factors", self->head.subject, MOST_RATIOS);
    for (size_t i = 0; i < factors->count; i++) {
        double factor = factors->items[i].real;
        int64_t parts = llround(factor * PARTS);
        if (factor < 0.5 || factor > 2 || fabs(factor * PARTS - (double)parts) > 1e-3)
            return REFUSE(error,
                          "option %s: expected factors from 0.5 to 2 with at most three decimals, "
                          "not %.9g",
                          self->head.option ? "speed" : "factors", factor);
        TRY(resampling_add(all, parts, PARTS, error));
    }
    return resampling_finish(all, error);
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    const speed *self = (speed *)head;
    if (!self->factors.given)
        return REFUSE(error, "it needs the key factors, as in \"factors\": [0.9, 1.0, 1.1]");
    for (int field = 0, count = (int)pipeline->field_count; field < count; field++) {
        pipeline_node *node = pipeline_node_of(pipeline, (size_t)field);
        if (!node->facts.is_audio || !clock_takes(head, pipeline, field))
            continue;
        TRY(pipeline_emit(pipeline, head, &speed_node, field, head->output, &node, error));
        TRY(make_filters(self, &node->op->resampling, error));
    }
    if (head->option &&
        !pipeline_uses(pipeline, head->position + 1, pipeline->fields[head->input_field].name))
        return REFUSE(error, "option speed works on audio, which the option fields leaves out. "
                             "Load the audio, and compute the rest with the option features.");
    pipeline->lengths_vary |= self->factors.count > 1;
    return clock_note_move(head, pipeline, false, true, error);
}

static collate_status from_options(transform *head, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn;
    setting_list *factors = &((speed *)head)->factors;
    if (!settings->speed.given)
        return COLLATE_OK;
    size_t bytes = settings->speed.count * sizeof *factors->items;
    setting_item *items = malloc(bytes);
    if (!items)
        return FAIL_MEMORY(error);
    *factors =
        (setting_list){memcpy(items, settings->speed.items, bytes), settings->speed.count, true};
    head->option = "speed";
    return COLLATE_OK;
}

static int identify_option(const transform *head, json_t *identity) {
    const setting_list *factors = &((const speed *)head)->factors;
    json_t *list = json_array();
    int failed = 0;
    for (size_t i = 0; i < factors->count; i++)
        failed |= json_array_append_new(list, json_real(factors->items[i].real));
    return json_object_set_new(identity, "speed", list) | failed;
}

const transform_type speed_transform = {
    NAMED("speed", "Plays the audio at one of several speeds, which changes its pitch too. Other "
                   "audio fields on its clock follow. Draws: index, factor."),
    .size = sizeof(speed),
    KEYS(keys),
    .lengths = DRAWS_LENGTHS,
    .purpose = RANDOM_SPEED,
    DRAWS(draws),
    .from_options = from_options,
    .identify_option = identify_option,
    .configure = configure,
    .draw = draw};
