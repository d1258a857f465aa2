/* Which fields run along time, and so must stay in step when one of them is moved. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "transforms/table.h"

enum {
    SAMPLED_RECORDS = 256,
    FAIR_SAMPLE = 8,
    USUAL_RATE = 16000,
    SLACK = 2,            /* frames, by which edge rules differ */
    LEAST_FRAME_RATE = 20 /* more than a transcript has characters a second */
};
#define SLACK_SECONDS 0.1

/* ---- Fields that are known to ------------------------------------------------------------- */

/* Under the option audio_field, a dataset of format 1 has two audio fields that need not agree. */
static bool is_declared_audio(const pipeline *self, const pipeline_node *node) {
    const collate_dataset *dataset = self->sets->dataset;
    const collate_field *field = &self->sets->fields[node->stored];
    return field->is_audio &&
           ((int)node->stored == self->audio || !dataset || dataset->summary.format_version != 1 ||
            setting_find(&self->settings->audio_fields, field->name));
}

void clock_place(const pipeline *self, pipeline_node *node) {
    const collate_field *field = &self->sets->fields[node->stored];
    if (field->has_rate ? field->rate > 0 : is_declared_audio(self, node))
        node->facts.clock = STORED_CLOCK;
    if (field->has_rate && !field->is_audio)
        node->facts.rate = field->rate;
}

bool clock_takes(const transform *self, const pipeline *pipeline, int field) {
    int clock = pipeline->nodes[self->input].facts.clock;
    if (field == self->input_field)
        return true;
    return !self->output && clock != NO_CLOCK &&
           pipeline_node_of(pipeline, (size_t)field)->facts.clock == clock &&
           pipeline_uses(pipeline, self->position + 1, pipeline->fields[field].name);
}

static bool says_it_does_not(const pipeline *self, size_t stored) {
    return self->sets->fields[stored].has_rate && self->sets->fields[stored].rate == 0;
}

static bool was_moved(const transform *mover, const pipeline *self, size_t field) {
    return pipeline_node_of(self, field) >= mover->nodes;
}

collate_status clock_note_move(const transform *mover, pipeline *self, bool is_cut, bool matters,
                               collate_error *error) {
    pipeline_node *node = &self->nodes[mover->node];
    int clock = node->facts.clock;
    if (mover->output) {
        node->facts.clock = self->clock_count++;
        return COLLATE_OK;
    }
    if (clock == NO_CLOCK && says_it_does_not(self, node->stored))
        return COLLATE_OK;
    for (size_t i = 0; i < self->field_count; i++) {
        pipeline_field *field = &self->fields[i];
        const pipeline_node *its = pipeline_node_of(self, i);
        int its_clock = its->facts.clock;
        if (its->op && its->op->kind == OP_SPECTRUM) /* it is of the whole clip */
            its_clock = self->nodes[its->inputs[0]].facts.clock;
        if (was_moved(mover, self, i) || its_clock == NO_CLOCK)
            continue;
        if (its_clock == clock && !field->left_by)
            field->left_by = mover;
        if (clock == NO_CLOCK && !mover->option &&
            pipeline_uses(self, mover->position + 1, field->name))
            return REFUSE(error,
                          "nothing says whether field \"%s\" runs along time with \"%s\". Give its "
                          "rows a second with the option field_rate, or 0 if it does not.",
                          self->fields[mover->input_field].name, field->name);
    }
    if (clock > STORED_CLOCK || (!matters && !self->moved.by))
        return COLLATE_OK;
    self->moved.by = mover;
    self->moved.source = node->source;
    self->moved.is_cut |= is_cut;
    self->moved.has_audio |= self->audio >= 0 && was_moved(mover, self, (size_t)self->audio);
    return COLLATE_OK;
}

/* Only frame labels and the like count. The audio is delivered unasked, and seldom used. */
void clock_note_warp(const transform *warp, pipeline *self) {
    int clock = self->nodes[warp->input].facts.clock;
    for (size_t i = 0; !warp->output && clock != NO_CLOCK && i < self->sets->field_count; i++) {
        const pipeline_node *node = pipeline_node_of(self, i);
        if ((int)i != warp->input_field && node->stored == i && !self->nodes[i].facts.is_audio &&
            node->facts.clock == clock && !self->fields[i].left_by)
            self->fields[i].left_by = warp;
    }
}

static double rate_of(const pipeline_node *node, int64_t record) {
    const record_set *records = node->records;
    double rate = node->facts.rate;
    if (node->facts.rate_varies)
        rate = records->locate(records->context, node->stored, record).sample_rate;
    return rate > 0 ? rate : USUAL_RATE;
}

/* Edge rules differ by up to a window, and a wrong rate by far more. */
static collate_status check_durations(const pipeline_node *first, const pipeline_node *other,
                                      collate_error *error) {
    const record_set *records = first->records;
    for (int64_t record = 0; record < records->count; record++) {
        double rates[] = {rate_of(first, record), rate_of(other, record)};
        double one = (double)records->length(records->context, first->stored, record) / rates[0];
        double two = (double)records->length(records->context, other->stored, record) / rates[1];
        if (fabs(one - two) > fmax(SLACK_SECONDS, 2 * SLACK / fmin(rates[0], rates[1])))
            return REFUSE(
                error,
                "record \"%s\": field \"%s\" lasts %.3f s at %g a second, but \"%s\" lasts "
                "%.3f s at %g, so they cannot be kept in step. Give the right rate with "
                "the option field_rate, or 0 for a field that does not run along time.",
                records->key(records->context, record), records->fields[first->stored].name, one,
                rates[0], records->fields[other->stored].name, two, rates[1]);
    }
    return COLLATE_OK;
}

collate_status clock_check_records(const pipeline *self, collate_error *error) {
    const pipeline_node *moved = &self->nodes[self->moved.source];
    if (!self->moved.by || moved->facts.clock != STORED_CLOCK)
        return COLLATE_OK;
    for (const pipeline_node *node = self->nodes; node < self->nodes + self->sets->field_count;
         node++)
        if (node != moved && node->is_needed && node->facts.clock == STORED_CLOCK)
            TRY(check_durations(moved, node, error));
    return COLLATE_OK;
}

/* ---- Fields of which nothing says so ------------------------------------------------------ */

static int64_t sampled_record(const record_set *records, int64_t position) {
    return position * records->count / SAMPLED_RECORDS;
}

typedef enum { IS_UNRELATED, MAY_FOLLOW, FOLLOWS } relation;

/* With records of one length, only a second waveform or a whole number of samples a frame shows. */
static relation relate_fixed(const record_set *records, size_t position, size_t clock,
                             double length, double clock_length, double rate) {
    const collate_field *field = &records->fields[position];
    if (length <= 1)
        return IS_UNRELATED;
    if (length == clock_length && ((int)clock == records->audio ||
                                   field_width(field) == field_width(&records->fields[clock])))
        return FOLLOWS;
    if (!dtype_is_float(field->dtype) && fmod(clock_length, length) == 0 &&
        length >= fmax(LEAST_FRAME_RATE * clock_length / rate, 4 * SLACK))
        return FOLLOWS;
    return MAY_FOLLOW;
}

/* A collator's first batch is a poor sample: two points always lie on a line. */
static bool is_fair_sample(const record_set *records) {
    return records->dataset || records->count >= FAIR_SAMPLE;
}

/* Whether its lengths lie on a line through those of `clock`, as steeply as frames do. */
static relation relate(const record_set *records, size_t field, const pipeline_node *moved) {
    size_t clock = moved->stored;
    double lengths[SAMPLED_RECORDS], times[SAMPLED_RECORDS], rate = rate_of(moved, 0);
    int low = 0, high = 0, near_line = 0;
    for (int i = 0; i < SAMPLED_RECORDS; i++) {
        int64_t record = sampled_record(records, i);
        lengths[i] = (double)records->length(records->context, field, record);
        times[i] =
            (double)records->length(records->context, clock, record) / rate_of(moved, record);
        low = times[i] < times[low] ? i : low;
        high = times[i] > times[high] ? i : high;
    }
    double spread = times[high] - times[low], rise = lengths[high] - lengths[low];
    double slope = spread > 0 ? rise / spread : 0;
    bool is_on_line = true;
    for (int i = 0; i < SAMPLED_RECORDS; i++) {
        double off = fabs(lengths[low] + slope * (times[i] - times[low]) - lengths[i]);
        is_on_line &= off <= SLACK;
        near_line += off <= 2 * SLACK;
    }
    if (spread == 0) {
        relation found =
            relate_fixed(records, field, clock, lengths[low], rint(times[low] * rate), rate);
        return found == MAY_FOLLOW && !is_on_line ? IS_UNRELATED : found;
    }
    bool is_steep = slope >= LEAST_FRAME_RATE && rise >= 4 * SLACK;
    if (is_steep && is_on_line)
        return is_fair_sample(records) ? FOLLOWS : MAY_FOLLOW;
    if (is_steep && near_line >= SAMPLED_RECORDS * 3 / 4) /* a few alignments may be faulty */
        return MAY_FOLLOW;
    if (!is_on_line)
        return IS_UNRELATED;
    /* It would have risen by this much, had it run along time. */
    double expected = lengths[high] * spread / times[high];
    bool could_follow = expected < 1 || fabs(rise - expected) <= fmin(SLACK, expected / 2);
    return could_follow && lengths[high] > 1 ? MAY_FOLLOW : IS_UNRELATED;
}

static const char *remedy_for(const collate_field *field) {
    const char *last = text_last_part(field->name);
    if (strcmp(last, "fft_mag") == 0)
        return ", and compute it with fft_mag=true";
    return strcmp(last, "feats") == 0 ? ", and compute it with features" : "";
}

/* Goes by names, types and lengths. A collator's later batches are only asked what is certain. */
static collate_status check_undeclared(const pipeline *self, size_t position, bool is_first,
                                       collate_error *error) {
    const record_set *records = self->sets;
    const collate_field *field = &records->fields[position];
    const pipeline_node *moved = &self->nodes[self->moved.source];
    const char *place = self->moved.by->place, *moved_name = records->fields[moved->stored].name;
    const char *remedy = remedy_for(field);
    bool varies = field->total_length != size_mul(records->count, field->shape[0]);
    relation found = is_first ? relate(records, position, moved) : IS_UNRELATED;
    if (*remedy || (varies && dtype_is_float(field->dtype)) || found == FOLLOWS)
        return REFUSE(error,
                      "%s changes field \"%s\", so the stored field \"%s\" would be out of step "
                      "with it. Leave that out with the option fields%s. Or say what it is, with "
                      "audio_fields or field_rate.",
                      place, moved_name, field->name, remedy);
    if (is_first && varies && self->moved.is_cut)
        log_message(COLLATE_LOG_WARNING, "field \"%s\" is cropped, but \"%s\" stays whole",
                    moved_name, field->name);
    else if (found == MAY_FOLLOW)
        log_message(COLLATE_LOG_WARNING,
                    "%s changes field \"%s\", but \"%s\" stays whole, and its lengths do not tell "
                    "whether it runs along time. If it does, it is now out of step: give its "
                    "field_rate, or leave it out with the option fields.",
                    place, moved_name, field->name);
    return COLLATE_OK;
}

collate_status clock_check_fields(const pipeline *self, bool is_first, collate_error *error) {
    for (size_t i = 0; i < self->field_count; i++) {
        const pipeline_field *field = &self->fields[i];
        if (is_first && field->left_by && pipeline_node_of(self, i)->is_delivered)
            return REFUSE(error,
                          "%s changes field \"%s\", so \"%s\" would be out of step with it. "
                          "Compute that later, leave it out with the option fields, "
                          "or give the transform an output.",
                          field->left_by->place, self->fields[field->left_by->input_field].name,
                          field->name);
    }
    for (size_t i = 0; self->moved.by && i < self->sets->field_count; i++) {
        const pipeline_node *node = &self->nodes[i];
        if (node->position != self->moved.source && node->is_array && node->is_needed &&
            node->facts.clock == NO_CLOCK && !says_it_does_not(self, i))
            TRY(check_undeclared(self, i, is_first, error));
    }
    return COLLATE_OK;
}
