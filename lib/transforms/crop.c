/* A window of a record, in every field that is on the clock. It mostly needs no op: it narrows the
 * pieces that are read. Each of its nodes has the window's length in its field as `size`. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "transforms/table.h"

enum { SHORT_KEEP, SHORT_ZEROS, SHORT_REPEAT };
enum { START_RANDOM, START_CENTER, START_FIRST };
#define NO_LIMIT (INT64_C(1) << 46)

typedef struct {
    transform head;
    double seconds;
    int64_t length, when_short, start;
    bool shortest;
    const pipeline_node *own;   /* its field's */
    double coarsest;            /* the least rate of its nodes */
    const pipeline_node *speed; /* see cut_before_speed; or NULL */
} crop;

static const option keys[] = {
    KEY(crop, seconds, "seconds", NUMBER, RANGE(0, INT32_MAX), NULL, "The window's length."),
    KEY(crop, length, "length", INTEGER, RANGE(1, NO_LIMIT), NULL,
        "The same, in rows of its field."),
    KEY(crop, shortest, "shortest", BOOL, NONE, "false",
        "Cut every record to the shortest of its batch, or to seconds or length if that is less."),
    KEY(crop, when_short, "short", CHOICE, CHOICES("keep|zeros|repeat"), "keep",
        "What becomes of a record that is shorter than the window."),
    KEY(crop, start, "start", CHOICE, CHOICES("random|center|first"), "random",
        "Where the window lies.")};

/* The period is that of a short record that is repeated, in rows of the coarsest field. */
enum { START, PERIOD };
static const draw_info draws[] = {{"start", COLLATE_INT64, 0}, {NULL, COLLATE_INT64, 0}};

/* Audio of an unknown rate is only ever cut with more of its kind. */
static double rate_of(const pipeline_node *node) {
    return node->facts.rate > 0 ? node->facts.rate : 1;
}

static int64_t in_rows_of(const pipeline_node *node, int64_t rows, double rate) {
    return (int64_t)fmin(rint((double)rows * (rate_of(node) / rate)), (double)NO_LIMIT);
}

static int64_t in_coarse_rows(const crop *self, const pipeline_node *node, int64_t rows) {
    return (int64_t)((double)rows * (self->coarsest / rate_of(node)) + 1e-6);
}

static int64_t input_length(const pipeline_node *node, const row_state *row) {
    return row->shapes[node->inputs[0]].length;
}

/* ---- Its nodes ---------------------------------------------------------------------------- */

static int64_t cut_length(const pipeline_node *node, const draw_key *key, int64_t length) {
    (void)key;
    return size_min(length, node->size);
}

static int64_t filled_length(const pipeline_node *node, const draw_key *key, int64_t length) {
    (void)key, (void)length;
    return node->size;
}

static row_span needs_to_fill(const pipeline_node *node, int input, const row_state *row) {
    (void)input;
    const crop *self = (const crop *)node->owner;
    int64_t count = size_min(input_length(node, row), node->size);
    if (self->when_short == SHORT_REPEAT)
        count = size_min(
            count, in_rows_of(node, draws_in(&self->head, row, PERIOD)->integer, self->coarsest));
    return (row_span){0, count};
}

static int64_t most_to_fill(const pipeline_node *node, int input, int64_t made, int64_t all) {
    (void)input, (void)made;
    return size_min(all, node->size);
}

static const node_type cut_node = {
    .kind = NO_OP, .is_partial = true, .can_bypass = true, .length = cut_length};
static const node_type fill_node = {.kind = OP_GATHER,
                                    .can_bypass = true,
                                    .length = filled_length,
                                    .needs = needs_to_fill,
                                    .most_needed = most_to_fill};

/* ---- Drawing ------------------------------------------------------------------------------ */

static void measure(const transform *head, const row_state *rows, int64_t count) {
    const crop *self = (const crop *)head;
    if (!self->shortest)
        return;
    int64_t shortest = NO_LIMIT;
    for (const row_state *row = rows; row < rows + count; row++)
        shortest = size_min(shortest, row->shapes[head->node].length);
    for (const pipeline_node *node = head->nodes; node < head->nodes_end; node++) {
        int64_t length = in_rows_of(node, shortest, rate_of(self->own));
        for (const row_state *row = rows; row < rows + count; row++)
            length = size_min(length, row->shapes[node->position].length);
        for (const row_state *row = rows; row < rows + count; row++)
            row->shapes[node->position].length = length;
    }
}

static int64_t draw_place(const crop *self, const draw_key *key, int64_t spare) {
    if (spare <= 0 || self->start == START_FIRST)
        return 0;
    random_stream random = draw_start(&self->head, key);
    return self->start == START_CENTER ? spare / 2 : random_below(&random, spare + 1);
}

/* The options crop_seconds and speed together cut the stored samples, and resample only those. */
static bool cut_before_speed(const crop *self, const row_state *row) {
    if (!self->speed || row->shapes[self->speed->position].is_bypassed)
        return false;
    row_shape *sped = &row->shapes[self->speed->position];
    const resampler *ratio = &self->speed->op->resampling.ratios[sped->ratio];
    int64_t count = size_ceil_div(size_mul(self->own->size, ratio->from), ratio->to);
    int64_t spare = input_length(self->speed, row) - count;
    if (sped->length > self->own->size && spare > 0)
        sped->heard = (row_span){draw_place(self, &row->key, spare), count};
    return true;
}

/* Fields differ by a row or so in how long they last, so the window must fit into each. */
static void draw(const transform *head, const row_state *row) {
    const crop *self = (const crop *)head;
    if (cut_before_speed(self, row))
        return;
    int64_t spare = NO_LIMIT, period = NO_LIMIT;
    for (const pipeline_node *node = head->nodes; node < head->nodes_end; node++) {
        int64_t have = input_length(node, row), want = row->shapes[node->position].length;
        spare = size_min(spare, have < want ? -1 : in_coarse_rows(self, node, have - want));
        period = size_min(period, in_coarse_rows(self, node, have));
    }
    int64_t start = draw_place(self, &row->key, spare);
    for (const pipeline_node *node = head->nodes; node < head->nodes_end; node++) {
        row_shape *shape = &row->shapes[node->position];
        int64_t room = input_length(node, row) - shape->length;
        shape->is_bypassed = self->when_short == SHORT_REPEAT ? spare >= 0 : room >= 0;
        shape->shift = size_min(in_rows_of(node, start, self->coarsest), size_max(room, 0));
    }
    draws_in(head, row, START)->integer = row->shapes[head->node].shift;
    draws_in(head, row, PERIOD)->integer = period;
}

/* ---- Configuring -------------------------------------------------------------------------- */

static bool is_loaded_array(const transform *self, const pipeline *pipeline, int field) {
    return field >= 0 && pipeline_node_of(pipeline, (size_t)field)->is_array &&
           pipeline_uses(pipeline, self->position + 1, pipeline->fields[field].name);
}

/* The option cuts the audio, or else stored feats, or else the length field. */
static collate_status choose_for_option(const transform *self, const pipeline *pipeline, int *field,
                                        collate_error *error) {
    const record_set *records = pipeline->sets;
    const char *by_length = pipeline->settings->length_field;
    int choices[] = {
        pipeline->audio, pipeline_find(pipeline, "feats"),
        by_length ? pipeline_find(pipeline, by_length)
                  : fields_main_array(records->fields, records->field_count, records->audio)};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        *field = choices[i];
        if (is_loaded_array(self, pipeline, *field))
            return COLLATE_OK;
    }
    for (int i = 0; i < (int)pipeline->field_count; i++)
        if (is_loaded_array(self, pipeline, i))
            return REFUSE(error,
                          "option crop_seconds would cut field \"%s\", which is not an array that "
                          "is loaded. Name the one to cut, as in length_field=%s, and give its "
                          "frame_rate.",
                          by_length ? by_length : pipeline->fields[*field].name,
                          pipeline->fields[i].name);
    return REFUSE(error, "option crop_seconds: there is no audio or other array to work on");
}

static collate_status take_field(transform *self, pipeline *pipeline, collate_error *error) {
    if (!self->option)
        return take_any_field(self, pipeline, error);
    int field;
    TRY(choose_for_option(self, pipeline, &field, error));
    TRY(pipeline_take_field(pipeline, self, pipeline->fields[field].name, error));
    node_facts *facts = &pipeline->nodes[self->input].facts;
    if (field != pipeline->audio && facts->rate == 0)
        facts->rate = pipeline->settings->frame_rate;
    if (facts->rate == 0)
        return REFUSE(error, "option crop_seconds needs the audio's rate. Set sample_rate.");
    return COLLATE_OK;
}

static collate_status choose_length(crop *self, const pipeline *pipeline, collate_error *error) {
    const transform *head = &self->head;
    bool has_seconds = !isnan(self->seconds), has_length = self->length != UNSET;
    if (has_seconds == has_length && (has_length || !self->shortest))
        return REFUSE(error, "it needs one of the keys seconds and length, or shortest");
    if (self->shortest && (self->when_short != SHORT_KEEP || transform_can_skip(head)))
        return REFUSE(error, "with shortest it takes no short and no p, and cannot be in one_of");
    if (self->shortest && pipeline->settings->global_counts)
        return REFUSE(error, "with shortest, no rank knows the others' lengths. Leave out the "
                             "option global_counts.");
    if (!has_seconds) {
        self->length = has_length ? self->length : NO_LIMIT;
        return COLLATE_OK;
    }
    TRY(need_rate(head, pipeline, head->input, error));
    double rate = pipeline->nodes[head->input].facts.rate;
    self->length = (int64_t)fmin(floor(self->seconds * rate + 1e-6), (double)NO_LIMIT);
    if (self->length == 0)
        return REFUSE(error, "option %s: %g s hold nothing at %g Hz",
                      head->option ? head->option : "seconds", self->seconds, rate);
    return COLLATE_OK;
}

static collate_status check_rates(const crop *self, const pipeline *pipeline, int other,
                                  collate_error *error) {
    const node_facts *one = &pipeline->nodes[self->head.input].facts;
    const node_facts *two = &pipeline->nodes[other].facts;
    bool are_alike = one->is_audio && two->is_audio && one->rate == two->rate &&
                     !one->rate_varies && !two->rate_varies;
    if (other == self->head.input || are_alike)
        return COLLATE_OK;
    TRY(need_rate(&self->head, pipeline, self->head.input, error));
    return need_rate(&self->head, pipeline, other, error);
}

static collate_status cut_field(crop *self, pipeline *pipeline, int field, collate_error *error) {
    transform *head = &self->head;
    const pipeline_node *input = pipeline_node_of(pipeline, (size_t)field);
    TRY(check_rates(self, pipeline, input->position, error));
    if (input->facts.fixed_length)
        return REFUSE(error,
                      "%s would cut field \"%s\", whose length is fixed. Crop before it is "
                      "computed.",
                      head->subject, pipeline->fields[field].name);
    pipeline_node *node;
    bool fills = self->when_short != SHORT_KEEP;
    TRY(pipeline_emit(pipeline, head, fills ? &fill_node : &cut_node, field, head->output, &node,
                      error));
    node->size = in_rows_of(node, self->length, rate_of(&pipeline->nodes[head->input]));
    node->only_shortens = !fills;
    if (node->size == 0)
        return REFUSE(error, "%s would leave no row of field \"%s\". Make the window longer.",
                      head->subject, pipeline->fields[field].name);
    if (fills)
        node->op->gathering = (gathering){
            self->when_short == SHORT_ZEROS ? GATHER_ZEROS : GATHER_REPEAT, .joined = 1};
    self->coarsest = fmin(self->coarsest, rate_of(node));
    return COLLATE_OK;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    crop *self = (crop *)head;
    TRY(take_field(head, pipeline, error));
    TRY(choose_length(self, pipeline, error));
    self->coarsest = INFINITY;
    for (int field = 0, count = (int)pipeline->field_count; field < count; field++)
        if (clock_takes(head, pipeline, field))
            TRY(cut_field(self, pipeline, field, error));
    self->own = &pipeline->nodes[head->node];
    const pipeline_node *input = &pipeline->nodes[head->input];
    if (head->option && input->owner && input->owner->option &&
        pipeline->node_count == head->node + 1 && self->own == head->nodes)
        self->speed = input;
    bool matters = !head->option || self->length < pipeline->sets->fields[input->stored].shape[0];
    return clock_note_move(head, pipeline, true, matters, error);
}

static collate_status from_options(transform *head, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn, (void)error;
    crop *self = (crop *)head;
    self->seconds = settings->crop_seconds;
    self->start = settings->shuffle ? START_RANDOM : START_CENTER;
    head->option = isnan(self->seconds) ? NULL : "crop_seconds";
    return COLLATE_OK;
}

static int identify_option(const transform *self, json_t *identity) {
    return json_object_set_new(identity, "crop_length", json_integer(((const crop *)self)->length));
}

const transform_type crop_transform = {
    NAMED("crop", "Cuts a window out of every loaded field that is on its field's clock, starting "
                  "at a whole row of the coarsest. Draws: start, in rows of its field."),
    .size = sizeof(crop),
    KEYS(keys),
    .works_on = ON_ANY,
    .lengths = DRAWS_LENGTHS,
    .purpose = RANDOM_CROP,
    DRAWS(draws),
    .from_options = from_options,
    .identify_option = identify_option,
    .configure = configure,
    .draw = draw,
    .measure = measure};
