#include "plan/dealer.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/size.h"
#include "plan/shuffle.h"

collate_status dealer_create(dealer *self, const plan *plan, collate_error *error) {
    size_t bytes = (size_t)plan->roster.entries * sizeof *self->records;
    *self =
        (dealer){.plan = plan, .schedule.epoch = -1, .records = malloc(bytes), .buckets_epoch = -1};
    if (!self->records)
        return FAIL_MEMORY(error);
    if (plan->edges.count == 1)
        return COLLATE_OK;
    self->ungrouped = malloc(bytes);
    self->buckets = malloc((size_t)plan->roster.stored);
    return self->ungrouped && self->buckets ? COLLATE_OK : FAIL_MEMORY(error);
}

void dealer_free(dealer *dealer) {
    free(dealer->records);
    free(dealer->ungrouped);
    free(dealer->buckets);
    dealer->records = dealer->ungrouped = NULL;
    dealer->buckets = NULL;
}

/* In stored order, since a shuffled pass over the index would miss the cache for every record. */
static void sort_into_buckets(dealer *dealer, int64_t epoch) {
    const plan *plan = dealer->plan;
    bool is_current =
        plan->config.lengths.vary ? dealer->buckets_epoch == epoch : dealer->buckets_epoch >= 0;
    for (int64_t record = 0; dealer->buckets && !is_current && record < plan->roster.stored;
         record++)
        dealer->buckets[record] = (uint8_t)plan_bucket_of(plan, &plan->edges, record, epoch);
    dealer->buckets_epoch = epoch;
}

/* For a pass over shuffled entries, each of which would miss the cache. */
static int bucket_at(const dealer *dealer, const uint32_t *order, int64_t at, int64_t count) {
    enum { AHEAD = 48 };
    if (!dealer->buckets)
        return 0;
    __builtin_prefetch(&dealer->buckets[order[size_min(at + AHEAD, count - 1)]]);
    return dealer->buckets[order[at]];
}

/* Also counts each bucket's entries. */
static void list_entries(const dealer *dealer, int64_t epoch, uint32_t *order, int64_t *counts) {
    const roster *roster = &dealer->plan->roster;
    roster_walk walk = {.roster = roster, .epoch = epoch};
    for (int64_t i = 0; i < roster->entries; i++)
        order[i] = (uint32_t)roster_next(&walk);
    counts[0] = dealer->buckets ? 0 : roster->entries;
    for (int64_t i = 0; dealer->buckets && i < roster->entries; i++)
        counts[dealer->buckets[order[i]]]++;
}

static void shuffle_entries(const plan *plan, int64_t epoch, bool as_sampler, uint32_t *order) {
    const roster_config *config = &plan->config.roster;
    if (config->shuffle && as_sampler)
        shuffle_as_torch(order, plan->roster.entries, config->seed + (uint64_t)epoch);
    else if (config->shuffle)
        shuffle_by_stream(order, plan->roster.entries,
                          random_start(config->seed, epoch, 0, RANDOM_ORDER));
}

/* Takes a tally's entries out of `order`, and out of `left`. False if they are not all there. */
static bool leave_out(const dealer *dealer, const tally *received, int64_t epoch, uint32_t *order,
                      int64_t *count, int64_t *left) {
    bool same_buckets = edges_equal(&received->edges, &dealer->plan->edges);
    int64_t owed[MOST_BUCKETS], kept = 0;
    memcpy(owed, received->counts, sizeof owed);
    for (int64_t i = 0; i < *count; i++) {
        uint32_t record = order[i];
        int own = bucket_at(dealer, order, i, *count);
        int its =
            same_buckets ? own : plan_bucket_of(dealer->plan, &received->edges, record, epoch);
        bool is_out = owed[its]-- > 0;
        order[kept] = record;
        kept += !is_out;
        left[own] -= is_out;
    }
    *count = kept;
    for (int i = 0; i < received->edges.count; i++)
        if (owed[i] > 0)
            return false;
    return true;
}

static void group(dealer *dealer, int64_t count, const int64_t *counts) {
    int64_t ends[MOST_BUCKETS];
    for (int i = 0; i < dealer->plan->edges.count; i++)
        ends[i] = dealer->starts[i] = i ? dealer->starts[i - 1] + counts[i - 1] : 0;
    for (int64_t i = 0; i < count; i++)
        dealer->records[ends[bucket_at(dealer, dealer->ungrouped, i, count)]++] =
            dealer->ungrouped[i];
}

bool dealer_arrange(dealer *dealer, int64_t epoch, const progress *earlier) {
    const plan *plan = dealer->plan;
    bool is_resumed = progress_covers(earlier, epoch), is_whole = true;
    uint32_t *order = dealer->buckets ? dealer->ungrouped : dealer->records;
    int64_t whole[MOST_BUCKETS] = {0}, left[MOST_BUCKETS], count = plan->roster.entries;
    sort_into_buckets(dealer, epoch);
    list_entries(dealer, epoch, order, whole);
    shuffle_entries(plan, epoch, is_resumed ? earlier->in_sampler_order : !plan->has_buckets,
                    order);
    memcpy(left, whole, sizeof left);
    for (int64_t i = 0; is_resumed && i < BUFFER_COUNT(earlier->tallies, tally); i++)
        is_whole &= leave_out(dealer, BUFFER_ITEMS(earlier->tallies, tally) + i, epoch, order,
                              &count, left);
    if (dealer->buckets)
        group(dealer, count, left);
    schedule_make(&dealer->schedule, plan, epoch, whole, is_resumed ? left : NULL);
    return is_whole;
}

void dealer_deal(const dealer *dealer, const plan_step *step, int64_t rank, recipe *recipe) {
    const plan_config *config = &dealer->plan->config;
    const uint32_t *records = dealer->records + dealer->starts[step->bucket];
    int64_t entries = dealer->schedule.shares[step->bucket].entries, rows = step->lines;
    /* tail=uneven leaves a row out where it would be a filler, unless it is the only one. */
    if (config->tail == TAIL_UNEVEN && rows > 1 &&
        step->first + (rows - 1) * config->world_size + rank >= entries)
        rows--;
    for (int64_t i = 0; i < rows; i++) {
        int64_t entry = step->first + i * config->world_size + rank;
        recipe->rows[i] = (recipe_row){.record = records[entry < entries ? entry : entry % entries],
                                       .valid = entry < entries};
    }
    /* Repeats rather than empty rows, whose mean would be NaN in many a model. */
    recipe->count = step->has_full_shape ? dealer->plan->rows[step->bucket] : rows;
    recipe->epoch = dealer->schedule.epoch;
    for (int64_t i = rows; i < recipe->count; i++)
        recipe->rows[i] = (recipe_row){.record = recipe->rows[i - rows].record};
}

int64_t dealer_global_records(const dealer *dealer, const plan_step *step) {
    int64_t ranks = dealer->plan->config.world_size;
    return step->ranks == ranks ? step->end - step->first : step->ranks * step->lines;
}

int64_t dealer_global_length(const dealer *dealer, const plan_step *step, int field) {
    const plan_config *config = &dealer->plan->config;
    const uint32_t *records = dealer->records + dealer->starts[step->bucket];
    int64_t total = 0;
    for (int64_t line = step->first; line < step->end; line += config->world_size)
        for (int64_t i = line; i < size_min(line + step->ranks, step->end); i++)
            total += length_of(&config->lengths, field, records[i], dealer->schedule.epoch);
    return total;
}
