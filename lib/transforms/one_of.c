/* One of several transforms, or lists of them. They follow it in the pipeline, and each asks it
 * whether it is the one. */
#include <string.h>

#include "transforms/table.h"

typedef struct {
    transform head;
    json_t *choices;
    setting_list weights;
    double total;
} one_of;

static const option keys[] = {
    KEY(one_of, choices, "choices", JSON, NONE, NULL,
        "Required: the transforms. A choice can also be a list of them, which run in order."),
    KEY(one_of, weights, "weights", REALS, RANGE(0, INT64_MAX), NULL,
        "A number for each choice, which sets its chance. Default: all alike.")};
static const draw_info draws[] = {{"index", COLLATE_INT64, -1}};

static int pick(const transform *head, const draw_key *key) {
    const one_of *self = (const one_of *)head;
    random_stream random = draw_start(head, key);
    if (!self->weights.given)
        return (int)random_below(&random, head->choice_count);
    double rest = random_share(&random) * self->total;
    int chosen = 0;
    for (int i = 0; i < head->choice_count && rest >= 0; i++) {
        if (self->weights.items[i].real > 0)
            chosen = i;
        rest -= self->weights.items[i].real;
    }
    return chosen;
}

static void draw(const transform *self, const row_state *row) {
    draws_in(self, row, 0)->integer = pick(self, &row->key);
}

/* Whether a choice crops its output, or changes its speed. */
static bool moves_output(const transform *self, const pipeline *pipeline) {
    for (int i = self->position + 1; i < pipeline->transform_count; i++) {
        const transform *each = pipeline->transforms[i], *outer = each->parent;
        while (outer && outer != self)
            outer = outer->parent;
        if (outer && each->type->lengths == DRAWS_LENGTHS && !each->output &&
            strcmp(each->field, self->output) == 0)
            return true;
    }
    return false;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type alias = {NO_OP, .is_partial = true, .can_bypass = true};
    one_of *self = (one_of *)head;
    if (head->choice_count == 0)
        return REFUSE(error, "it needs the key choices, with a list of transforms");
    if (self->weights.given && self->weights.count != (size_t)head->choice_count)
        return REFUSE(error, "key weights needs a number for each choice: %d, not %zu",
                      head->choice_count, self->weights.count);
    for (size_t i = 0; i < self->weights.count; i++)
        self->total += self->weights.items[i].real;
    if (self->weights.given && self->total == 0)
        return REFUSE(error, "key weights: all of them are 0");
    if (!head->output)
        return COLLATE_OK;
    pipeline_node *node;
    TRY(take_any_field(head, pipeline, error));
    TRY(pipeline_emit(pipeline, head, &alias, head->input_field, head->output, &node, error));
    if (moves_output(head, pipeline)) /* or its own field would have to follow */
        node->facts.clock = pipeline->clock_count++;
    return COLLATE_OK;
}

const transform_type one_of_transform = {
    NAMED("one_of", "Applies one of its choices. Its output, or else its field, is their default "
                    "field. Draws: index."),
    .size = sizeof(one_of),
    KEYS(keys),
    .works_on = ON_ANY,
    .purpose = RANDOM_ONE_OF,
    DRAWS(draws),
    .configure = configure,
    .draw = draw,
    .pick = pick};
