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
    if (plan->config.by_total)
        TRY(packer_create(&self->packer, plan, error));
    if (plan->edges.count == 1)
        return COLLATE_OK;
    self->ungrouped = malloc(bytes);
    self->buckets = malloc((size_t)plan->roster.items);
    return self->ungrouped && self->buckets ? COLLATE_OK : FAIL_MEMORY(error);
}

void dealer_free(dealer *dealer) {
    free(dealer->records);
    free(dealer->ungrouped);
    free(dealer->buckets);
    packer_free(&dealer->packer);
    dealer->records = dealer->ungrouped = NULL;
    dealer->buckets = NULL;
}

/* In stored order, since a shuffled pass over the index would miss the cache for every record. */
static void sort_into_buckets(dealer *dealer, int64_t epoch) {
    const plan *plan = dealer->plan;
    bool is_current =
        plan->config.lengths.vary ? dealer->buckets_epoch == epoch : dealer->buckets_epoch >= 0;
    for (int64_t item = 0; dealer->buckets && !is_current && item < plan->roster.items; item++)
        dealer->buckets[item] =
            (uint8_t)plan_bucket_of(plan, &plan->edges, roster_take(&plan->roster, item), epoch);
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
        uint32_t item = order[i];
        int own = bucket_at(dealer, order, i, *count);
        int its = own;
        if (!same_buckets)
            its = plan_bucket_of(dealer->plan, &received->edges,
                                 roster_take(&dealer->plan->roster, item), epoch);
        bool is_out = owed[its]-- > 0;
        order[kept] = item;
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

static void count_batches(dealer *dealer, int64_t epoch, int64_t count, const int64_t *counts,
                          int64_t *batches) {
    packer_measure(&dealer->packer, dealer->records, count, epoch);
    for (int i = 0; i < dealer->plan->edges.count; i++)
        batches[i] = packer_count(&dealer->packer, &(entry_run){i, dealer->starts[i], counts[i]});
}

static void cut_batches(dealer *dealer) {
    int64_t used = 0;
    for (int i = 0; i < dealer->plan->edges.count; i++) {
        bucket_share *share = &dealer->schedule.shares[i];
        int64_t batches = share->steps * dealer->plan->config.world_size;
        share->cuts = dealer->packer.cuts + used;
        packer_cut(&dealer->packer, &(entry_run){i, dealer->starts[i], share->entries}, batches,
                   dealer->packer.cuts + used);
        used += batches + 1;
    }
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
    int64_t batches[MOST_BUCKETS];
    if (plan->config.by_total)
        count_batches(dealer, epoch, count, left, batches);
    schedule_make(&dealer->schedule, plan, epoch, whole, is_resumed ? left : NULL,
                  plan->config.by_total ? batches : NULL);
    if (plan->config.by_total)
        cut_batches(dealer);
    return is_whole;
}

/* A bucket's batches vary by their records' lengths if those are drawn anew, and else only by what
 * each leaves unused, which is less than a record. */
static void measure_packing(plan *plan, const schedule *first) {
    const plan_config *config = &plan->config;
    double ranks = (double)config->world_size, filled = 0, variance = 0;
    bool differ = plan->roster.varies || config->lengths.vary;
    plan->packed_steps = first->steps;
    for (const bucket_share *share = first->shares; share < first->shares + plan->edges.count;
         share++) {
        double batches = (double)share->batches,
               record = batches / (double)size_max(share->entries, 1);
        filled += batches / ranks;
        variance += batches * (differ ? record : record * record / 4) / ranks / ranks;
    }
    if (differ || config->roster.shuffle)
        plan_leave_margin(plan, first->steps, filled, variance);
}

collate_status dealer_try_plan(plan *plan, collate_error *error) {
    if (!plan->config.by_total)
        return COLLATE_OK;
    dealer trial;
    collate_status status = dealer_create(&trial, plan, error);
    if (status == COLLATE_OK) {
        dealer_arrange(&trial, 0, &(progress){0});
        measure_packing(plan, &trial.schedule);
        plan->packing = packer_checksum(&trial.packer);
    }
    dealer_free(&trial);
    return status;
}

/* An entry past the bucket's last is a filler. */
static recipe_row row_at(const dealer *dealer, int bucket, int64_t entry) {
    int64_t entries = dealer->schedule.shares[bucket].entries;
    uint32_t item =
        dealer->records[dealer->starts[bucket] + (entry < entries ? entry : entry % entries)];
    return recipe_row_of(roster_take(&dealer->plan->roster, item), entry < entries);
}

static void deal_packed(const dealer *dealer, const plan_step *step, int64_t rank, recipe *recipe) {
    recipe->count = 0;
    for (int64_t entry = step->cuts[rank]; entry < step->cuts[rank + 1]; entry++)
        recipe->rows[recipe->count++] = row_at(dealer, step->bucket, entry);
    if (recipe->count == 0)
        recipe->rows[recipe->count++] = row_at(dealer, step->bucket, step->end + rank);
}

void dealer_deal(const dealer *dealer, const plan_step *step, int64_t rank, recipe *recipe) {
    const plan_config *config = &dealer->plan->config;
    recipe->epoch = dealer->schedule.epoch;
    if (step->cuts) {
        deal_packed(dealer, step, rank, recipe);
        return;
    }
    int64_t entries = dealer->schedule.shares[step->bucket].entries, rows = step->lines;
    /* tail=uneven leaves a row out where it would be a filler, unless it is the only one. */
    if (config->tail == TAIL_UNEVEN && rows > 1 &&
        step->first + (rows - 1) * config->world_size + rank >= entries)
        rows--;
    for (int64_t i = 0; i < rows; i++)
        recipe->rows[i] = row_at(dealer, step->bucket, step->first + i * config->world_size + rank);
    /* Repeats rather than empty rows, whose mean would be NaN in many a model. */
    recipe->count = step->has_full_shape ? dealer->plan->rows[step->bucket] : rows;
    for (int64_t i = rows; i < recipe->count; i++)
        recipe->rows[i] = recipe_row_of(recipe_take(&recipe->rows[i - rows]), false);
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
            total +=
                length_of(&config->lengths, field, roster_take(&dealer->plan->roster, records[i]),
                          dealer->schedule.epoch);
    return total;
}
