/* Bringing audio to one rate, with torchaudio's filter: a sinc under a Hann window. A speed is the
 * same op. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "plan/lengths.h"
#include "transforms/table.h"

/* ---- The filters -------------------------------------------------------------------------- */

enum { ZERO_CROSSINGS = 6, MOST_WEIGHTS = 1 << 22 }; /* on each side; of one ratio */
#define ROLL_OFF 0.99

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* As a share of the input's Nyquist frequency. */
static double cut_off(const resampler *ratio) {
    return ROLL_OFF * fmin(ratio->from, ratio->to) / ratio->from;
}

static void fill_phases(const resampler *ratio, float *weights) {
    for (int phase = 0; phase < ratio->to; phase++) {
        double past = (double)((int64_t)phase * ratio->from % ratio->to) / ratio->to;
        for (int tap = 1 - ratio->taps / 2; tap <= ratio->taps / 2; tap++) {
            double turn = M_PI * (tap - past) * cut_off(ratio);
            double window =
                fabs(turn) < M_PI * ZERO_CROSSINGS ? pow(cos(turn / ZERO_CROSSINGS / 2), 2) : 0;
            *weights++ = (float)((turn == 0 ? 1 : sin(turn) / turn) * window * cut_off(ratio));
        }
    }
}

collate_status resampling_add(resampling *all, int64_t from, int64_t to, collate_error *error) {
    int64_t divisor = common_divisor(from, to);
    resampler *ratio = &all->ratios[all->count];
    *ratio =
        (resampler){(int)(from / divisor), (int)(to / divisor), .weights_at = all->weight_count};
    int64_t taps = size_round_up(2 * (int64_t)ceil(ZERO_CROSSINGS / cut_off(ratio)), 16);
    if (size_mul(taps, ratio->to) > MOST_WEIGHTS)
        return REFUSE(error,
                      "going from %" PRId64 " to %" PRId64 " Hz takes a filter of more than %d "
                      "weights. Choose a rate that has more factors in common with the audio's.",
                      from, to, MOST_WEIGHTS);
    ratio->taps = (int)taps;
    all->weight_count += ratio->to * ratio->taps;
    all->count++;
    return COLLATE_OK;
}

collate_status resampling_finish(resampling *all, collate_error *error) {
    all->weights = calloc((size_t)all->weight_count + 1, sizeof *all->weights);
    if (!all->weights)
        return FAIL_MEMORY(error);
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++)
        fill_phases(ratio, all->weights + ratio->weights_at);
    return COLLATE_OK;
}

/* ---- A node with such an op --------------------------------------------------------------- */

static int64_t scale(int64_t steps, int times, int over) {
    return size_ceil_div(size_mul(steps, times), over);
}

int64_t resampling_length(const pipeline_node *node, int chosen, int64_t epoch, int64_t length) {
    const resampling *all = &node->op->resampling;
    if (chosen >= 0)
        return scale(length, all->ratios[chosen].to, all->ratios[chosen].from);
    int64_t least = SIZE_HUGE, most = 0;
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++) {
        least = size_min(least, scale(length, ratio->to, ratio->from));
        most = size_max(most, scale(length, ratio->to, ratio->from));
    }
    return epoch == LENGTH_LEAST ? least : most;
}

void resampling_choose(const pipeline_node *node, int chosen, const row_state *row) {
    const resampler *ratio = &node->op->resampling.ratios[chosen];
    row->shapes[node->position] =
        (row_shape){scale(row->shapes[node->inputs[0]].length, ratio->to, ratio->from),
                    .is_bypassed = ratio->from == ratio->to, .ratio = chosen};
}

row_span resampling_needs(const pipeline_node *node, int input, const row_state *row) {
    const row_shape *shape = &row->shapes[node->position];
    const resampler *ratio = &node->op->resampling.ratios[shape->ratio];
    row_span heard = shape->heard, made = shape->made;
    if (made.count == 0)
        return made;
    if (heard.count == 0)
        heard.count = row->shapes[node->inputs[input]].length;
    int64_t low = made.first * ratio->from / ratio->to - ratio->taps / 2 + 1;
    int64_t high = (made.first + made.count - 1) * ratio->from / ratio->to + ratio->taps / 2 + 1;
    low = size_max(low, 0);
    return (row_span){heard.first + low, size_min(high, heard.count) - low};
}

int64_t resampling_most_needed(const pipeline_node *node, int input, int64_t made, int64_t all) {
    (void)input, (void)all;
    const resampling *op = &node->op->resampling;
    int64_t most = 0;
    for (const resampler *ratio = op->ratios; ratio < op->ratios + op->count; ratio++)
        most = size_max(most, size_add(scale(made, ratio->from, ratio->to), ratio->taps + 1));
    return most;
}

void resampling_describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    const row_shape *shape = &row->shapes[node->position];
    into->clip->ratio = shape->ratio;
    into->clip->first = shape->made.first;
    into->clip->skipped = resampling_needs(node, 0, row).first - shape->heard.first;
}

/* ---- To one rate -------------------------------------------------------------------------- */

/* -1 if it is none of the op's. */
static int ratio_from(const pipeline_node *node, int64_t rate) {
    const resampling *all = &node->op->resampling;
    for (int i = 0; i < all->count; i++)
        if (rate * all->ratios[i].to == node->size * all->ratios[i].from)
            return i;
    return -1;
}

static int ratio_for(const pipeline_node *node, int64_t record) {
    const record_set *records = node->records;
    if (node->op->resampling.count == 1)
        return 0;
    if (record == ANY_RECORD)
        return -1;
    return ratio_from(node, records->locate(records->context, node->stored, record).sample_rate);
}

static int64_t length(const pipeline_node *node, const draw_key *key, int64_t samples) {
    return resampling_length(node, ratio_for(node, key->record), key->epoch, samples);
}

const node_type rate_node = RESAMPLING_NODE(length);

static collate_status add_rate(pipeline_node *node, int rate, collate_error *error) {
    const record_set *records = node->records;
    if (rate == 0)
        return REFUSE(error,
                      "it needs the rate of field \"%s\", which some records do not state. Give it "
                      "with sample_rate.",
                      records->fields[node->stored].name);
    if (ratio_from(node, rate) >= 0)
        return COLLATE_OK;
    if (node->op->resampling.count == MOST_RATIOS)
        return REFUSE(error, "it takes audio of at most %d different rates", MOST_RATIOS);
    return resampling_add(&node->op->resampling, rate, node->size, error);
}

collate_status rate_node_configure(pipeline_node *node, int rate, collate_error *error) {
    const record_set *records = node->records;
    node->size = rate;
    node->ignores_p = true;
    node->is_basis = node->facts.rate_varies;
    if (!node->facts.rate_varies)
        TRY(add_rate(node, (int)node->facts.rate, error));
    for (int64_t i = 0; node->facts.rate_varies; i++) {
        int stored = records->rate_at(records->context, node->stored, i);
        if (stored < 0)
            break;
        TRY(add_rate(node, stored, error));
    }
    node->facts.rate = rate;
    node->facts.rate_varies = false;
    return resampling_finish(&node->op->resampling, error);
}

void rate_node_choose(const pipeline_node *node, int64_t record, const row_state *row) {
    resampling_choose(node, ratio_for(node, record), row);
}

/* ---- The transform ------------------------------------------------------------------------ */

typedef struct {
    transform head;
    int64_t rate;
} resample;

static const option keys[] = {KEY(resample, rate, "rate", INTEGER, RANGE(1, 1 << 24), NULL,
                                  "Required: the new rate, in Hz.")};

/* A stored number may state the old rate, and an array may be audio of which nothing says so. */
static collate_status mind_the_others(pipeline *pipeline, const pipeline_node *node,
                                      collate_error *error) {
    const collate_field *fields = pipeline->sets->fields, *audio = &fields[node->stored];
    int furthest = (int)node->stored == pipeline->audio ? NO_RATE : RATE_ELSEWHERE;
    for (size_t i = 0; i < pipeline->sets->field_count; i++) {
        const collate_field *other = &fields[i];
        if (other->ndim == 0 && other->dtype != COLLATE_TEXT &&
            rate_nearness(other->name, audio->name) > furthest)
            pipeline->fields[i].stated_rate = node->size;
        bool is_alike = other->ndim > 0 && other->shape[0] > 1 &&
                        other->shape[0] == audio->shape[0] &&
                        other->total_length == audio->total_length;
        if (is_alike && !other->is_audio && !other->has_rate && audio->sample_rate != node->size &&
            pipeline_uses(pipeline, node->owner->position + 1, other->name))
            return REFUSE(
                error,
                "field \"%s\" is as long as \"%s\", and would keep its old rate. List it "
                "in audio_fields, give its field_rate, or leave it out with the option fields.",
                other->name, audio->name);
    }
    return COLLATE_OK;
}

static collate_status configure(transform *self, pipeline *pipeline, collate_error *error) {
    int64_t rate = ((resample *)self)->rate;
    if (rate == UNSET)
        return REFUSE(error, "it needs the key rate, as in \"rate\": 16000");
    for (int field = 0, count = (int)pipeline->field_count; field < count; field++) {
        pipeline_node *node;
        if (!takes_audio_field(self, pipeline, field))
            continue;
        TRY(pipeline_emit(pipeline, self, &rate_node, field, self->output, &node, error));
        TRY(rate_node_configure(node, (int)rate, error));
        if (!self->output && node->field == (int)node->stored)
            TRY(mind_the_others(pipeline, node, error));
    }
    return COLLATE_OK;
}

static void draw(const transform *self, const row_state *row) {
    for (const pipeline_node *node = self->nodes; node < self->nodes_end; node++)
        rate_node_choose(node, row->key.record, row);
}

const transform_type resample_transform = {
    NAMED("resample", "Brings audio to one rate, as torchaudio's resample does. With it, datasets "
                      "and records may differ in rate. Without field or output, it takes every "
                      "audio field."),
    .size = sizeof(resample),
    KEYS(keys),
    .lengths = SETS_LENGTHS,
    .is_always = true,
    .configure = configure,
    .draw = draw};
