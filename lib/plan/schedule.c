#include "plan/schedule.h"

#include "base/settings.h"
#include "base/size.h"
#include "plan/shuffle.h"

static int64_t share_out(schedule *schedule, const int64_t *counts, const int64_t *batches) {
    const plan *plan = schedule->plan;
    int64_t steps = 0;
    for (int i = 0; i < plan->edges.count; i++) {
        int64_t lines = plan_lines(plan, counts[i]);
        bucket_share *share = &schedule->shares[i];
        *share = (bucket_share){counts[i], lines, .steps = plan_steps(plan, i, lines)};
        if (batches) {
            share->batches = batches[i];
            share->steps = size_min(size_ceil_div(batches[i], plan->config.world_size), lines);
        }
        steps += share->steps;
    }
    return steps;
}

/* Gives one more step to the bucket whose batches would stay the fullest, if any has the lines. */
static bool stretch(schedule *schedule) {
    bucket_share *best = NULL;
    double fullest = 0;
    for (int i = 0; i < schedule->plan->edges.count; i++) {
        bucket_share *share = &schedule->shares[i];
        double fill = (double)share->lines / (double)((share->steps + 1) * schedule->plan->rows[i]);
        if (schedule->plan->config.by_total)
            fill = (double)share->batches / (double)(share->steps + 1);
        if (share->steps < share->lines && fill > fullest) {
            best = share;
            fullest = fill;
        }
    }
    if (best)
        best->steps++;
    return best != NULL;
}

void schedule_make(schedule *schedule, const plan *plan, int64_t epoch, const int64_t *whole,
                   const int64_t *left, const int64_t *batches) {
    schedule->plan = plan;
    schedule->epoch = epoch;
    schedule->first = 0;
    if (left && batches) { /* the whole epoch has not been packed */
        schedule->steps = size_max(plan->least_steps, plan->packed_steps);
    } else {
        schedule->steps = share_out(schedule, whole, batches);
        while (schedule->steps < plan->least_steps && stretch(schedule))
            schedule->steps++;
    }
    if (left) {
        int64_t steps = share_out(schedule, left, batches);
        schedule->first = size_max(schedule->steps - steps, 1); /* step 0 means a whole epoch */
        schedule->steps = schedule->first + steps;
    }
    schedule->at = schedule->first;
}

static bool steps_are_uneven(const plan *plan) {
    return plan->config.tail == TAIL_UNEVEN && !plan->has_buckets;
}

int64_t schedule_rank_steps(const schedule *schedule, int64_t rank) {
    const plan *plan = schedule->plan;
    if (!steps_are_uneven(plan))
        return schedule->steps;
    int64_t entries = schedule->shares[0].entries, ranks = plan->config.world_size;
    return schedule->first + plan_steps(plan, 0, entries / ranks + (rank < entries % ranks));
}

/* The last bucket, so the longest, that has steps left; with `untouched`, all of them. Or -1. */
static int longest_open(const schedule *schedule, bool untouched) {
    for (int i = schedule->plan->edges.count - 1; i >= 0; i--) {
        const bucket_share *share = &schedule->shares[i];
        if (share->taken < share->steps && !(untouched && share->taken > 0))
            return i;
    }
    return -1;
}

/* Draws among the steps that are left, so every order of the steps is as likely as any other. */
static int next_bucket(const schedule *schedule) {
    const plan_config *config = &schedule->plan->config;
    int bucket = config->largest_first ? longest_open(schedule, true) : -1;
    if (bucket >= 0)
        return bucket;
    if (!config->roster.shuffle)
        return longest_open(schedule, false);
    random_stream stream =
        random_start(config->roster.seed, schedule->epoch, schedule->at, RANDOM_STEP);
    int64_t draw = random_below(&stream, schedule->steps - schedule->at);
    do {
        bucket++;
        draw -= schedule->shares[bucket].steps - schedule->shares[bucket].taken;
    } while (draw >= 0);
    return bucket;
}

static void move_to(schedule *schedule, int64_t step) {
    if (schedule->plan->edges.count == 1) {
        schedule->shares[0].taken = step - schedule->first;
        schedule->at = step;
    }
    if (step < schedule->at) {
        for (int i = 0; i < schedule->plan->edges.count; i++)
            schedule->shares[i].taken = 0;
        schedule->at = schedule->first;
    }
    for (; schedule->at < step; schedule->at++)
        schedule->shares[next_bucket(schedule)].taken++;
}

/* A fixed size leaves one short step at the end. A budget spreads the lines evenly instead. */
static int64_t lines_before(const plan *plan, const bucket_share *share, int64_t step) {
    if (!plan_has_budget(plan) || step == 0)
        return size_min(step * plan->config.batch_size, share->lines);
    return step * (share->lines / share->steps) + size_min(step, share->lines % share->steps);
}

static int64_t entries_before(const plan *plan, const bucket_share *share, int64_t step) {
    int64_t ranks = plan->config.world_size;
    if (share->cuts)
        return share->cuts[step * ranks];
    return size_min(lines_before(plan, share, step) * ranks, share->entries);
}

plan_step schedule_step(schedule *schedule, int64_t step) {
    const plan *plan = schedule->plan;
    move_to(schedule, step);
    int bucket = plan->edges.count == 1 ? 0 : next_bucket(schedule);
    const bucket_share *share = &schedule->shares[bucket];
    int64_t ranks = plan->config.world_size, first = lines_before(plan, share, share->taken);
    int64_t end = lines_before(plan, share, share->taken + 1);
    plan_step found = {.bucket = bucket,
                       .first = entries_before(plan, share, share->taken),
                       .end = entries_before(plan, share, share->taken + 1),
                       .cuts = share->cuts ? share->cuts + share->taken * ranks : NULL,
                       .lines = end - first,
                       .ranks = ranks,
                       .has_full_shape = plan->config.static_shapes ||
                                         (plan->config.largest_first && share->taken == 0)};
    if (step >= schedule_rank_steps(schedule, ranks - 1))
        found.ranks = share->entries % ranks;
    return found;
}

void schedule_received(schedule *schedule, int64_t step, int64_t *counts) {
    const plan *plan = schedule->plan;
    move_to(schedule, step);
    for (int i = 0; i < plan->edges.count; i++)
        counts[i] = entries_before(plan, &schedule->shares[i], schedule->shares[i].taken);
}
