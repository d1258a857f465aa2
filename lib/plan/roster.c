#include "plan/roster.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "plan/shuffle.h"

static bool passes(roster *roster, const roster_config *config, const length_source *lengths,
                   int64_t record) {
    if (config->chosen && !config->chosen[record]) {
        roster->not_chosen++;
        return false;
    }
    for (int i = 0; i < config->filter_count; i++) {
        const length_filter *filter = &config->filters[i];
        int64_t length = length_of(lengths, filter->field, record, LENGTH_STORED);
        if (length < filter->least || length > filter->most) {
            ++*(length < filter->least ? &roster->too_short : &roster->too_long);
            return false;
        }
    }
    return true;
}

static void keep_part(roster *roster, const roster_config *config, const length_source *lengths,
                      int64_t part) {
    int64_t first = roster->kept, from = config->part_offsets[part];
    int64_t end =
        config->weights && config->weights[part] == 0 ? from : config->part_offsets[part + 1];
    if (!roster->records)
        roster->kept += end - from;
    for (int64_t record = from; roster->records && record < end; record++)
        if (passes(roster, config, lengths, record))
            roster->records[roster->kept++] = (uint32_t)record;
    roster->parts[part] = (roster_part){first, roster->kept - first, roster->kept - first};
}

static collate_status check_part(const roster *roster, int64_t part, collate_error *error) {
    if (roster->parts[part].kept > 0)
        return COLLATE_OK;
    return REFUSE(error,
                  "option weights: the filter leaves no record of dataset %" PRId64
                  " (counting from 1). Give it the weight 0, or widen the filter, split or subset.",
                  part + 1);
}

/* ---- Rings -------------------------------------------------------------------------------- */

/* Rounds the running total, so that the shares add up to the records that are kept. */
static collate_status share_out(roster *roster, const roster_config *config, collate_error *error) {
    double total = 0, so_far = 0;
    for (int64_t i = 0; i < roster->part_count; i++)
        total += config->weights[i];
    roster->entries = 0;
    for (int64_t i = 0; i < roster->part_count; i++) {
        roster_part *part = &roster->parts[i];
        if (config->weights[i] == 0)
            continue;
        TRY(check_part(roster, i, error));
        so_far += config->weights[i];
        part->share = size_max(llround(so_far / total * (double)roster->kept) - roster->entries, 1);
        roster->entries += part->share;
        roster->repeats |= part->share > part->kept;
        if (part->share % part->kept == 0)
            continue;
        roster->varies = true;
        if (config->shuffle)
            shuffle_by_stream(roster->records + part->first, part->kept,
                              random_start(config->seed, 0, i, RANDOM_RING));
    }
    return COLLATE_OK;
}

void roster_walk_on(roster_walk *walk) {
    const roster_part *part = &walk->roster->parts[walk->next_part++];
    if (part->share == 0)
        return;
    walk->first = part->first;
    walk->end = part->first + part->kept;
    walk->at = part->first + walk->epoch % part->kept * (part->share % part->kept) % part->kept;
    walk->left = part->share;
}

/* ---- Dues --------------------------------------------------------------------------------- */

/* The others are scaled to at most 1, so that no sum overflows. */
static collate_status drop_weightless(roster *self, double *weights, collate_error *error) {
    double most = 0;
    for (int64_t i = 0; i < self->kept; i++)
        most = fmax(most, weights[i]);
    if (most == 0)
        return REFUSE(error, "every record that is left has the weight 0");
    int64_t kept = 0;
    for (roster_part *part = self->parts; part < self->parts + self->part_count; part++) {
        int64_t first = kept;
        for (int64_t i = part->first; i < part->first + part->kept; i++) {
            self->records[kept] = self->records[i];
            weights[kept] = weights[i] / most;
            kept += weights[kept] > 0;
        }
        *part = (roster_part){.first = first, .kept = kept - first};
    }
    self->not_chosen += self->kept - kept;
    self->entries = self->kept = kept;
    return COLLATE_OK;
}

/* Kahan's sum, whose error does not grow with the count. */
static void add_exactly(double *sum, double *lost, double value) {
    double term = value - *lost, next = *sum + term;
    *lost = (next - *sum) - term;
    *sum = next;
}

/* Scales a dataset's weights so that they add up to its share of the entries, in any unit. */
static collate_status weigh_part(const roster *self, const roster_config *config,
                                 const length_source *lengths, int64_t position, double *weights,
                                 collate_error *error) {
    const weighing *how = &config->weighing;
    const roster_part *part = &self->parts[position];
    double share = config->weights ? config->weights[position] : 1, size = 0, weighted = 0,
           lost = 0;
    if (config->weights && share > 0)
        TRY(check_part(self, position, error));
    for (int64_t i = part->first; i < part->first + part->kept; i++) {
        int64_t own =
            how->by_length ? length_of(lengths, how->field, self->records[i], LENGTH_STORED) : 1;
        size += (double)own;
        add_exactly(&weighted, &lost, (double)own * weights[i]);
    }
    if (part->kept > 0 && weighted == 0)
        return REFUSE(error,
                      "option weights_by: dataset %" PRId64 " (counting from 1) has no audio",
                      position + 1);
    if (how->by_size)
        share *= pow(size, how->exponent);
    for (int64_t i = part->first; i < part->first + part->kept; i++)
        weights[i] = weights[i] / weighted * share;
    return COLLATE_OK;
}

/* One that is whole but for rounding must be whole, or an epoch could miss its record. */
static uint64_t round_due(double due) {
    if (fabs(due - rint(due)) < 1e-12 * due)
        due = rint(due);
    return (uint64_t)llround(ldexp(due, DUE_BITS));
}

/* What rounding leaves over goes to the largest due, and if possible to one that is not whole. */
static void settle_dues(roster *self, const double *weights) {
    double total = 0, lost = 0;
    for (int64_t i = 0; i < self->kept; i++)
        add_exactly(&total, &lost, weights[i]);
    double scale = (double)self->entries / total;
    int64_t rest = self->entries << DUE_BITS, largest = 0, broken = -1;
    for (int64_t i = 0; i < self->kept; i++) {
        self->dues[i] = round_due(weights[i] * scale);
        rest -= (int64_t)self->dues[i];
        if (self->dues[i] > self->dues[largest])
            largest = i;
        if ((uint32_t)self->dues[i] != 0 && (broken < 0 || self->dues[i] > self->dues[broken]))
            broken = i;
    }
    self->dues[broken >= 0 && (int64_t)self->dues[broken] + rest >= 0 ? broken : largest] +=
        (uint64_t)rest;
}

/* In stored order, classes that take turns would all be rounded the same way. A shuffle within
 * windows ends that, and stays in the cache. */
static void lay_dues(roster *self, uint64_t seed) {
    enum { WINDOW = 4096 };
    random_stream random = random_start(seed, 1, 0, RANDOM_DUES);
    uint32_t phase = (uint32_t)random_next(&random);
    for (int64_t first = 0; first < self->kept; first += WINDOW) {
        uint32_t order[WINDOW];
        int64_t count = size_min(WINDOW, self->kept - first);
        for (int64_t i = 0; i < count; i++)
            order[i] = (uint32_t)(first + i);
        shuffle_by_stream(order, count, random_start(seed, 0, first, RANDOM_DUES));
        for (int64_t i = 0; i < count; i++) {
            self->phases[order[i]] = phase;
            phase += (uint32_t)self->dues[order[i]];
        }
    }
}

static int64_t count_later_takes(uint64_t due) {
    return due > 0 ? (int64_t)((due - 1) >> DUE_BITS) : 0;
}

static collate_status list_later_takes(roster *self, collate_error *error) {
    for (int64_t i = 0; i < self->kept; i++)
        self->items += count_later_takes(self->dues[i]);
    int64_t *next = self->later_takes =
        calloc((size_t)(self->items - self->stored) + 1, sizeof *next);
    if (!next)
        return FAIL_MEMORY(error);
    for (roster_part *part = self->parts; part < self->parts + self->part_count; part++) {
        uint64_t due = UINT64_C(1) << (DUE_BITS - 1);
        for (int64_t i = part->first; i < part->first + part->kept; i++) {
            due += self->dues[i];
            for (int64_t repeat = 1; repeat <= count_later_takes(self->dues[i]); repeat++)
                *next++ = take_of(self->records[i], repeat);
        }
        part->share = (int64_t)(due >> DUE_BITS);
    }
    self->repeats = self->varies = true;
    return COLLATE_OK;
}

static collate_status find_dues(roster *self, const roster_config *config,
                                const length_source *lengths, double *weights,
                                collate_error *error) {
    const weighing *how = &config->weighing;
    for (int64_t i = 0; i < self->kept; i++)
        weights[i] = 1;
    bool has_shares = config->weights || how->by_size;
    if (how->of_records && !has_shares)
        TRY(how->of_records(how->context, self->records, self->kept, weights, error));
    for (int64_t i = 0; how->of_records && has_shares && i < self->part_count; i++) {
        int64_t first = self->parts[i].first;
        TRY(how->of_records(how->context, self->records + first, self->parts[i].kept,
                            weights + first, error));
    }
    TRY(drop_weightless(self, weights, error));
    for (int64_t i = 0; has_shares && i < self->part_count; i++)
        TRY(weigh_part(self, config, lengths, i, weights, error));
    settle_dues(self, weights);
    lay_dues(self, config->seed);
    return list_later_takes(self, error);
}

static collate_status weigh(roster *self, const roster_config *config, const length_source *lengths,
                            collate_error *error) {
    double *weights = calloc((size_t)self->kept, sizeof *weights);
    self->dues = calloc((size_t)self->kept, sizeof *self->dues);
    self->phases = calloc((size_t)self->kept, sizeof *self->phases);
    collate_status status = weights && self->dues && self->phases
                                ? find_dues(self, config, lengths, weights, error)
                                : FAIL_MEMORY(error);
    free(weights);
    return status;
}

/* The offsets go round by the golden ratio, which spreads any run of epochs most evenly. */
int64_t roster_next_due(roster_walk *walk) {
    const roster *self = walk->roster;
    if (walk->left-- > 0)
        return walk->item++;
    uint32_t offset = (uint32_t)walk->epoch * UINT32_C(0x9E3779B9);
    do {
        uint64_t due = self->dues[walk->at];
        walk->left = (int64_t)(((uint32_t)(self->phases[walk->at++] + offset) + due) >> DUE_BITS);
        walk->item = self->stored + walk->later_items;
        walk->later_items += count_later_takes(due);
    } while (walk->left-- == 0);
    return self->records[walk->at - 1];
}

/* ---- The whole ---------------------------------------------------------------------------- */

collate_status roster_make(roster *self, const roster_config *config, const length_source *lengths,
                           collate_error *error) {
    const weighing *how = &config->weighing;
    int64_t stored = config->part_offsets[config->part_count];
    *self = (roster){.parts = calloc((size_t)config->part_count, sizeof *self->parts),
                     .part_count = config->part_count,
                     .stored = stored,
                     .items = stored};
    bool is_weighed = how->of_records || how->by_length || how->by_size;
    bool is_listed = config->filter_count > 0 || config->weights || config->chosen || is_weighed;
    if (is_listed)
        self->records = malloc((size_t)self->stored * sizeof *self->records);
    if (!self->parts || (is_listed && !self->records))
        return FAIL_MEMORY(error);
    for (int64_t part = 0; part < config->part_count; part++)
        keep_part(self, config, lengths, part);
    self->entries = self->kept;
    if (self->kept == 0)
        return FAIL(
            error, COLLATE_ERROR_ARGUMENT,
            "the filter leaves no record: %" PRId64 " are too short and %" PRId64 " too long%s",
            self->too_short, self->too_long, config->chosen ? ", and the rest are not chosen" : "");
    if (is_weighed)
        return weigh(self, config, lengths, error);
    return config->weights ? share_out(self, config, error) : COLLATE_OK;
}

void roster_free(roster *self) {
    free(self->parts);
    free(self->records);
    free(self->dues);
    free(self->phases);
    free(self->later_takes);
    *self = (roster){0};
}
