/* Adding other records to a clip: noise at a signal-to-noise ratio, or mixup. The sum's first term
 * is the clip, and the others are the parts that lie along it, one after another. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/convert.h"
#include "dataset/subset.h"
#include "plan/lengths.h"
#include "transforms/partner.h"

enum { FILL_REPEAT, FILL_NEXT, FILL_ZEROS };
enum { MOST_PARTS = MOST_TERMS - 1, TRIES = 64 };

typedef struct {
    transform head;
    partner partner;
    setting_list snr, labels;
    double beta;
    int64_t fill, classes;
    char *different;
    size_t own_mark, partner_mark; /* the field `different` in each */
    int parts[MOST_PARTS], part_count;
    const pipeline_node *label_nodes;
} mix;

static const option keys[] = {
    KEY(mix, partner.path, "dataset", PATH, NONE, NULL,
        "Where the partner comes from. Default: the other records of this dataset, as they are "
        "stored."),
    KEY(mix, snr, "snr", SPAN, RANGE(-200, 200), NULL,
        "The clip's mean power over that of the partner's part that is used, in decibels."),
    KEY(mix, beta, "beta", NUMBER, RANGE(0, 1000000), NULL,
        "In place of snr, mixup: the clip has a weight from Beta(beta, beta), and the partner the "
        "rest."),
    KEY(mix, fill, "fill", CHOICE, CHOICES("repeat|next|zeros"), "repeat",
        "What follows a partner that is too short. next takes the records after it, up to 16 in "
        "all, each at the same snr."),
    KEY(mix, different, "different", TEXT, NONE, NULL,
        "A number or text, such as speaker, in which the partner must differ."),
    KEY(mix, head.second_output, "partner_output", TEXT, NONE, NULL,
        "A field for what was added, at its gain and in its place."),
    KEY(mix, labels, "labels", LIST, NONE, NULL,
        "With beta: the fields to blend by the same weights, as float32. Class ids become a value "
        "for each class."),
    KEY(mix, classes, "classes", INTEGER, RANGE(1, MOST_EDITED_BINS), NULL,
        "Says that labels without class names hold ids, and how many classes there are."),
    PARTNER_RATE_KEY(mix)};

enum { RECORD, START, AMOUNT };
static const draw_info noise_draws[] = {
    {"record", COLLATE_INT64, -1}, {"start", COLLATE_INT64, 0}, {"snr", COLLATE_FLOAT32, 0}};
static const draw_info mixup_draws[] = {
    {"record", COLLATE_INT64, -1}, {"start", COLLATE_INT64, 0}, {"weight", COLLATE_FLOAT32, 1}};

static const record_set *own_records(const mix *self) {
    return self->partner.pipeline->sets;
}

/* ---- Choosing the partner ----------------------------------------------------------------- */

static bool has_names(const collate_field *field) {
    return field->dtype == COLLATE_TEXT || field->class_count > 0;
}

static int64_t integer_at(const location *value, int64_t position) {
    return element_as_integer(element_load(value->memory, value->dtype, position), value->dtype);
}

/* Two datasets can give one class different ids, so names are compared. */
static const char *name_in(const collate_field *field, const location *value) {
    if (field->dtype == COLLATE_TEXT)
        return value->memory;
    uint64_t id = (uint64_t)integer_at(value, 0);
    return id < field->class_count ? field->classes[id] : "";
}

static bool marks_differ(const record_set *one, size_t field, int64_t record, const mix *self,
                         int64_t candidate) {
    const record_set *two = self->partner.records;
    location a = one->locate(one->context, field, record);
    location b = two->locate(two->context, self->partner_mark, candidate);
    if (has_names(&one->fields[field]))
        return strcmp(name_in(&one->fields[field], &a),
                      name_in(&two->fields[self->partner_mark], &b)) != 0;
    if (!dtype_is_float(a.dtype) && !dtype_is_float(b.dtype))
        return integer_at(&a, 0) != integer_at(&b, 0);
    return element_as_double(element_load(a.memory, a.dtype, 0), a.dtype) !=
           element_as_double(element_load(b.memory, b.dtype, 0), b.dtype);
}

/* Candidates are only the records that are chosen, so that none leaks in from another split. */
static int64_t count_candidates(const mix *self) {
    const record_set *records = self->partner.records;
    return records->subset ? records->subset->count : records->count;
}

static int64_t record_of(const mix *self, int64_t candidate) {
    const subset *chosen = self->partner.records->subset;
    return chosen ? chosen->records[candidate] : candidate;
}

static bool suits(const mix *self, int64_t record, int64_t candidate) {
    int64_t other = record_of(self, candidate);
    if (self->partner.records == own_records(self) && other == record)
        return false;
    return !self->different || marks_differ(own_records(self), self->own_mark, record, self, other);
}

/* -1 if none does, which only a collator's few records can bring about. */
static int64_t next_that_suits(const mix *self, int64_t record, int64_t after) {
    int64_t count = count_candidates(self);
    for (int64_t i = 1; i <= count; i++)
        if (suits(self, record, (after + i) % count))
            return (after + i) % count;
    return -1;
}

static int64_t draw_candidate(const mix *self, int64_t record, random_stream *random) {
    int64_t candidate = 0;
    for (int i = 0; i < TRIES; i++) {
        candidate = random_below(random, count_candidates(self));
        if (suits(self, record, candidate))
            return candidate;
    }
    return next_that_suits(self, record, candidate);
}

/* The logarithm of a draw from Gamma(shape), by Marsaglia and Tsang's method for shape + 1. */
static double draw_log_gamma(random_stream *random, double shape) {
    double d = shape + 2 / 3.0;
    for (;;) {
        double radius = sqrt(-2 * log(random_share(random)));
        double x = radius * cos(2 * M_PI * random_share(random)), root = 1 + x / sqrt(9 * d);
        double v = root * root * root;
        if (v > 0 && log(random_share(random)) < x * x / 2 + d - d * v + d * log(v))
            return log(d * v) + log(random_share(random)) / shape;
    }
}

static double draw_amount(const mix *self, random_stream *random) {
    if (self->snr.given)
        return draw_between(random, &self->snr);
    double own = draw_log_gamma(random, self->beta);
    return (float)(1 / (1 + exp(draw_log_gamma(random, self->beta) - own)));
}

static void draw(const transform *head, const row_state *row) {
    const mix *self = (const mix *)head;
    random_stream random = draw_start(head, &row->key);
    double amount = draw_amount(self, &random);
    int64_t candidate = draw_candidate(self, row->key.record, &random);
    if (candidate < 0) {
        applied_in(head, row)->integer = false;
        row->shapes[head->node].is_bypassed = true;
        return;
    }
    int64_t record = record_of(self, candidate);
    draws_in(head, row, AMOUNT)->real = amount;
    draws_in(head, row, RECORD)->integer = record;
    for (const pipeline_node *node = self->label_nodes; node < head->nodes_end; node++)
        if (node->is_partner)
            partner_choose(&self->partner, node->position, record, row);

    partner_choose(&self->partner, self->parts[0], record, row);
    int64_t missing = row->shapes[head->input].length - row->shapes[self->parts[0]].length;
    if (missing < 0)
        draws_in(head, row, START)->integer = random_below(&random, 1 - missing);
    for (int i = 1; i < self->part_count && missing > 0; i++) {
        candidate = next_that_suits(self, row->key.record, candidate);
        partner_choose(&self->partner, self->parts[i], record_of(self, candidate), row);
        missing -= row->shapes[self->parts[i]].length;
    }
}

/* ---- The sum of the audio ----------------------------------------------------------------- */

static row_span needs(const pipeline_node *node, int input, const row_state *row) {
    int64_t missing = row->shapes[node->inputs[0]].length;
    for (int i = 1; i < input; i++)
        missing -= row->shapes[node->inputs[i]].length;
    return (row_span){input == 1 ? draws_in(node->owner, row, START)->integer : 0,
                      size_max(size_min(missing, row->shapes[node->inputs[input]].length), 0)};
}

/* The parts together are no longer than the clip, so the first has the room for all. */
static int64_t most_needed(const pipeline_node *node, int input, int64_t made, int64_t all) {
    (void)node, (void)all;
    return input <= 1 ? made : 0;
}

static void weigh(const mix *self, const row_state *row, float *own, float *added) {
    double amount = draws_in(&self->head, row, AMOUNT)->real;
    if (!applied_in(&self->head, row)->integer) {
        *own = 1;
        *added = 0;
    } else if (self->snr.given) {
        *own = 1;
        *added = (float)pow(10, -amount / 20);
    } else {
        *own = (float)amount;
        *added = (float)(1 - amount);
    }
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    const mix *self = (const mix *)node->owner;
    op_term *clip = into->terms, *last = clip + self->part_count;
    float gain;
    weigh(self, row, &clip->gain, &gain);
    clip->count = clip->length;
    if (node->position != self->head.node)
        clip->gain = 0;
    int64_t place = 0;
    for (op_term *part = clip + 1; part <= last; place += part++->count) {
        bool repeats = part == last && self->fill != FILL_ZEROS && part->length > 0;
        part->place = place;
        part->count = repeats ? clip->length - place : part->length;
        part->gain = gain;
        if (part->channels > clip->channels)
            part->channel = CHANNELS_AVERAGED;
    }
}

static collate_status add_sum(mix *self, pipeline *pipeline, const char *output,
                              collate_error *error) {
    static const node_type type = {OP_SUM, .can_bypass = true, .needs = needs,
                                   .most_needed = most_needed, .describe = describe};
    transform *head = &self->head;
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, head, &type, head->input_field, output, &node, error));
    for (int i = 0; i < self->part_count; i++)
        pipeline_add_input(pipeline, node, self->parts[i]);
    node->op->summing = (summing){self->snr.given ? MEASURE_RMS : MEASURE_NONE, .is_relative = true,
                                  .is_audio = true};
    if (output && output == head->second_output) {
        node->ignores_p = true;
        head->node = -1;
    }
    return COLLATE_OK;
}

/* As many as the shortest partners could take. A collator's clips have no longest. */
static int count_parts(const mix *self, const pipeline *pipeline) {
    const record_set *records = self->partner.records;
    const collate_field *field = &records->fields[self->partner.field];
    if (self->fill != FILL_NEXT)
        return 1;
    if (!pipeline->sets->dataset || field->sample_rate == 0)
        return MOST_PARTS;
    int64_t shortest = SIZE_HUGE;
    for (int64_t i = 0; i < records->count; i++)
        shortest = size_min(shortest, records->length(records->context, self->partner.field, i));
    double longest = (double)pipeline_length(pipeline, self->head.input, LENGTH_MOST, ANY_RECORD);
    double each =
        (double)shortest * pipeline->nodes[self->head.input].facts.rate / field->sample_rate;
    return (int)fmin(floor(longest / each) + 1, MOST_PARTS);
}

/* ---- The sums of the labels --------------------------------------------------------------- */

static void describe_labels(const pipeline_node *node, const row_state *row, const op_row *into) {
    weigh((const mix *)node->owner, row, &into->terms[0].gain, &into->terms[1].gain);
    for (int i = 0; i < 2; i++)
        into->terms[i].count = into->terms[i].length;
}

static bool have_same_classes(const collate_field *a, const collate_field *b) {
    for (size_t i = 0; i < a->class_count && i < b->class_count; i++)
        if (strcmp(a->classes[i], b->classes[i]) != 0)
            return false;
    return a->class_count == b->class_count;
}

static collate_status find_in_both(const mix *self, const char *key, const char *name, size_t *own,
                                   size_t *partners, collate_error *error) {
    const record_set *one = own_records(self), *two = self->partner.records;
    int found;
    TRY(fields_find(one->fields, one->field_count, key, name, &found, error));
    *own = (size_t)found;
    found = fields_position(two->fields, two->field_count, name);
    if (found < 0)
        return REFUSE(error, "key %s: %s has no field \"%s\"", key, self->partner.path, name);
    *partners = (size_t)found;
    return COLLATE_OK;
}

static bool holds_ids(const record_set *records, size_t field, int64_t classes) {
    collate_dtype dtype = records->fields[field].dtype;
    return !dtype_is_float(dtype) && dtype != COLLATE_BOOL &&
           !labels_are_multi_hot(records, field, classes);
}

static collate_status add_labels(mix *self, pipeline *pipeline, const char *name,
                                 collate_error *error) {
    static const node_type type = {OP_SUM, .length = labels_length, .describe = describe_labels};
    size_t stored, partners;
    TRY(find_in_both(self, "labels", name, &stored, &partners, error));
    const collate_field *field = &pipeline->sets->fields[stored];
    const collate_field *other = &self->partner.records->fields[partners];
    int64_t classes = field->class_count ? (int64_t)field->class_count : size_max(self->classes, 0);
    if (pipeline->fields[stored].node != (int)stored || field->is_audio ||
        field->dtype == COLLATE_TEXT)
        return REFUSE(error,
                      "key labels: field \"%s\" must be stored numbers that no earlier transform "
                      "changes. Store class names as ids, with the option classes.",
                      name);
    if (pipeline->nodes[stored].facts.clock != NO_CLOCK)
        return REFUSE(error,
                      "key labels: field \"%s\" runs along time, and only the labels of a whole "
                      "clip can be blended",
                      name);
    bool has_ids = holds_ids(pipeline->sets, stored, classes);
    if (has_ids && classes == 0)
        return REFUSE(error,
                      "key labels: field \"%s\" has no class names. Give their number "
                      "with the key classes.",
                      name);
    if (!have_same_classes(field, other) || field_width(field) != field_width(other) ||
        has_ids != holds_ids(self->partner.records, partners, classes))
        return REFUSE(error, "key labels: field \"%s\" has other classes or another shape in %s",
                      name, self->partner.path);
    pipeline_node *own, *added, *sum;
    TRY(pipeline_add_read(pipeline, &self->head, pipeline->sets, stored, &own, error));
    TRY(pipeline_add_read(pipeline, &self->head, self->partner.records, partners, &added, error));
    added->is_partner = true;
    own->field = added->field = (int)stored;
    pipeline->fields[stored].node = own->position;
    TRY(pipeline_emit(pipeline, &self->head, &type, (int)stored, NULL, &sum, error));
    pipeline_add_input(pipeline, sum, added->position);
    sum->size = has_ids ? classes : 0;
    sum->ignores_p = sum->facts.is_float32 = true;
    sum->can_bypass = false;
    sum->op->summing = (summing){MEASURE_NONE, .has_ids = sum->size > 0};
    if (field->ndim == 0 || sum->size)
        sum->facts.ndim = 1;
    if (sum->size && sum->facts.width != 1)
        return REFUSE(error, "key labels: field \"%s\" is not a list of class ids", name);
    return COLLATE_OK;
}

/* Ids must be in range, and anything else of one length. */
static collate_status check_labels(const pipeline_node *sum, const pipeline_node *read,
                                   collate_error *error) {
    const record_set *records = read->records;
    if (sum->size) {
        collate_status status = labels_check_ids(read, sum->size, error);
        if (status != COLLATE_OK)
            error_prefix(error, "key labels");
        return status;
    }
    int64_t usual = sum->records->length(sum->records->context, sum->stored, 0);
    for (int64_t record = 0; record < records->count; record++) {
        int64_t length = records->length(records->context, read->stored, record);
        if (length != usual)
            return REFUSE(error,
                          "key labels: field \"%s\" of record \"%s\" has length %" PRId64
                          ", and not %" PRId64
                          ". Give a value for each class, or class ids as integers.",
                          records->fields[read->stored].name,
                          records->key(records->context, record), length, usual);
    }
    return COLLATE_OK;
}

/* ---- The whole ---------------------------------------------------------------------------- */

static collate_status check_keys(const mix *self, const pipeline *pipeline, collate_error *error) {
    const transform *head = &self->head;
    if (self->snr.given != isnan(self->beta))
        return REFUSE(error, "it needs one of the keys snr and beta");
    if (self->beta == 0)
        return REFUSE(error, "key beta must be more than 0");
    if (self->labels.count > 0 && (self->snr.given || self->fill == FILL_NEXT))
        return REFUSE(error, "key labels needs beta, and one partner: not fill=next");
    if (self->classes != UNSET && self->labels.count == 0)
        return REFUSE(error, "key classes has no effect without the key labels");
    const char *own = pipeline->fields[head->input_field].name;
    if (head->second_output && (strcmp(head->second_output, own) == 0 ||
                                (head->output && strcmp(head->second_output, head->output) == 0)))
        return REFUSE(error, "key partner_output must name another field than its own");
    return COLLATE_OK;
}

static collate_status find_marks(mix *self, collate_error *error) {
    TRY(find_in_both(self, "different", self->different, &self->own_mark, &self->partner_mark,
                     error));
    const collate_field *one = &own_records(self)->fields[self->own_mark];
    const collate_field *two = &self->partner.records->fields[self->partner_mark];
    if (one->ndim > 0 || two->ndim > 0)
        return REFUSE(error, "key different: field \"%s\" is an array, not a number or text",
                      self->different);
    if (has_names(one) != has_names(two))
        return REFUSE(error, "key different: field \"%s\" has names in only one of the datasets",
                      self->different);
    return COLLATE_OK;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    mix *self = (mix *)head;
    TRY(check_keys(self, pipeline, error));
    TRY(partner_open(&self->partner, head, pipeline, error));
    if (self->different)
        TRY(find_marks(self, error));
    head->draws = self->snr.given ? noise_draws : mixup_draws;
    self->part_count = count_parts(self, pipeline);
    for (int i = 0; i < self->part_count; i++)
        TRY(partner_add(&self->partner, head, pipeline, self->part_count > 1, &self->parts[i],
                        error));
    if (head->second_output)
        TRY(add_sum(self, pipeline, head->second_output, error));
    TRY(add_sum(self, pipeline, head->output, error));
    self->label_nodes = pipeline->nodes + pipeline->node_count;
    for (size_t i = 0; i < self->labels.count; i++)
        TRY(add_labels(self, pipeline, self->labels.items[i].field, error));
    return COLLATE_OK;
}

static collate_status check(const transform *head, collate_error *error) {
    const mix *self = (const mix *)head;
    const record_set *records = self->partner.records;
    for (const pipeline_node *node = self->label_nodes; node < head->nodes_end; node++)
        for (int i = 0; i < node->input_count; i++)
            TRY(check_labels(node, &self->partner.pipeline->nodes[node->inputs[i]], error));
    if (!records->dataset)
        return COLLATE_OK;
    if (records == own_records(self) && count_candidates(self) < 2)
        return REFUSE(error, "the dataset has no other record to mix with");
    for (int64_t i = 1; self->different && i < count_candidates(self); i++)
        if (marks_differ(records, self->partner_mark, record_of(self, 0), self, record_of(self, i)))
            return COLLATE_OK;
    bool all_differ = self->different && records != own_records(self);
    for (int64_t i = 0; all_differ && i < own_records(self)->count; i++)
        all_differ = marks_differ(own_records(self), self->own_mark, i, self, 0);
    if (self->different && !all_differ)
        return REFUSE(error, "key different: all records of %s have the same \"%s\"",
                      records->dataset->path, self->different);
    return COLLATE_OK;
}

static bool reads(const transform *head, const char *field) {
    const mix *self = (const mix *)head;
    return (self->different && strcmp(self->different, field) == 0) ||
           setting_find(&self->labels, field);
}

const transform_type mix_transform = {
    NAMED("mix", "Adds another record, from a random offset if it is longer. Draws: record, start, "
                 "and snr or weight."),
    .size = sizeof(mix),
    KEYS(keys),
    .purpose = RANDOM_MIX,
    DRAWS(noise_draws),
    .reads = reads,
    .configure = configure,
    .check = check,
    .draw = draw};
