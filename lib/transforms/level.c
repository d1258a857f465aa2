/* Scaling a clip to a level or by a gain: a sum of one term. */
#include <math.h>

#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t measure;
    setting_list db;
    bool standardize;
} level;

static const option keys[] = {
    KEY(level, measure, "measure", CHOICE, CHOICES("peak|rms|mean_abs|none"), NULL,
        "What is brought to db, over all channels. With none, db is a gain."),
    KEY(level, db, "db", SPAN, RANGE(-200, 200), NULL,
        "In decibels, where a level of 0 is full scale. Default: 0."),
    KEY(level, standardize, "standardize", BOOL, NONE, "false",
        "In place of those: mean 0 and variance 1, as wav2vec2 has it.")};
static const draw_info draws[] = {{"db", COLLATE_FLOAT32, 0}};

static void draw(const transform *head, const row_state *row) {
    const level *self = (const level *)head;
    random_stream random = draw_start(head, &row->key);
    if (self->db.given)
        draws_in(head, row, 0)->real = draw_between(&random, &self->db);
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    into->terms->count = into->terms->length;
    into->terms->gain = (float)pow(10, draws_in(node->owner, row, 0)->real / 20);
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_SUM, .describe = describe};
    const level *self = (level *)head;
    if (self->standardize && (self->measure != UNSET || self->db.given))
        return REFUSE(error, "with standardize it takes no measure and no db");
    if (!self->standardize && self->measure == UNSET)
        return REFUSE(error, "it needs the key measure: peak, rms or mean_abs if db is a level, or "
                             "none if it is a gain. Or give standardize.");
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, head, &type, head->input_field, head->output, &node, error));
    node->op->summing = (summing){
        self->standardize ? MEASURE_DEVIATION : (measure_kind)self->measure, .is_audio = true};
    return COLLATE_OK;
}

const transform_type level_transform = {
    NAMED("level", "Scales the audio to a level, or by a gain. Silence stays silence. Draws: db."),
    .size = sizeof(level),
    KEYS(keys),
    .purpose = RANDOM_LEVEL,
    DRAWS(draws),
    .configure = configure,
    .draw = draw};
