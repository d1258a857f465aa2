#include "plan/plan.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checksum.h"
#include "base/settings.h"
#include "base/size.h"

enum {
    DEFAULT_BUCKETS = 30,
    /* By default. With fewer, batches would be half empty, and the same in every epoch. */
    STEPS_PER_BUCKET = 2
};

#define LONGEST_LENGTH ((int64_t)1 << 48)

int64_t budget_cost(const size_budget *budget, int64_t length) {
    int64_t padded = budget->padded(budget->context, length);
    if (budget->quadratic == 0)
        return padded;
    return padded +
           (int64_t)fmin(ceil((double)padded * (double)padded / budget->quadratic), 0x1p61);
}

int64_t budget_longest(const size_budget *budget, int64_t size) {
    int64_t fits = -1, too_long = LONGEST_LENGTH;
    while (too_long - fits > 1) {
        int64_t middle = (fits + too_long) / 2;
        if (budget_cost(budget, middle) <= size)
            fits = middle;
        else
            too_long = middle;
    }
    return fits;
}

static int64_t budget_rows(const size_budget *budget, int64_t length) {
    return budget->limit / size_max(budget_cost(budget, length), 1);
}

int plan_bucket_of(const plan *plan, const bucket_edges *edges, int64_t take, int64_t epoch) {
    const plan_config *config = &plan->config;
    if (edges->count == 1)
        return 0;
    int bucket = edges_search(edges->lengths, edges->count,
                              length_of(&config->lengths, config->length.field, take, epoch));
    if (!edges->by_label)
        return bucket;
    int64_t label = length_of(&config->lengths, config->label.field, take, epoch);
    if (!edges->are_nested)
        return (int)size_max(bucket, edges_search(edges->labels, edges->count, label));
    while (bucket < edges->count - 1 && edges->labels[bucket] < label)
        bucket++;
    return bucket;
}

static int64_t next_take(roster_walk *walk) {
    return roster_take(walk->roster, roster_next(walk));
}

static void count_entries(const plan *plan, int64_t epoch, int64_t *counts) {
    memset(counts, 0, (size_t)plan->edges.count * sizeof *counts);
    roster_walk walk = {.roster = &plan->roster, .epoch = epoch};
    for (int64_t i = 0; i < plan->roster.entries; i++)
        counts[plan_bucket_of(plan, &plan->edges, next_take(&walk), epoch)]++;
}

void plan_count(const plan *plan, int64_t epoch, int64_t *counts) {
    if (plan_varies(plan) && epoch > 0)
        count_entries(plan, epoch, counts);
    else
        memcpy(counts, plan->counts, (size_t)plan->edges.count * sizeof *counts);
}

int64_t plan_lines(const plan *plan, int64_t entries) {
    int64_t ranks = plan->config.world_size;
    return plan->config.tail == TAIL_DROP ? entries / ranks : size_ceil_div(entries, ranks);
}

int64_t plan_steps(const plan *plan, int bucket, int64_t lines) {
    if (plan_has_budget(plan))
        return size_ceil_div(lines, plan->rows[bucket]);
    int64_t rows = plan->config.batch_size;
    return plan->config.drop_last ? lines / rows : size_ceil_div(lines, rows);
}

/* ---- Choosing the buckets ----------------------------------------------------------------- */

int64_t plan_longest(const plan *plan, int field, int64_t *longest) {
    int64_t found = 0;
    *longest = -1;
    for (int64_t i = 0; i < plan->roster.kept; i++) {
        int64_t record = roster_kept(&plan->roster, i);
        int64_t length = length_of(&plan->config.lengths, field, record, LENGTH_MOST);
        if (length > *longest) {
            *longest = length;
            found = record;
        }
    }
    return found;
}

/* The most that any epoch can ask of a budget. */
static collate_status find_longest(plan *plan, const size_budget *budget, int64_t *longest,
                                   collate_error *error) {
    int64_t culprit = plan_longest(plan, budget->field, longest);
    if (budget->limit == 0 || budget_cost(budget, *longest) <= budget->limit)
        return COLLATE_OK;
    plan->over_budget = culprit;
    return FAIL(error, COLLATE_ERROR_ARGUMENT, "record %" PRId64 " is over the budget", culprit);
}

typedef struct {
    int64_t length, label; /* the longest of any epoch */
    int64_t fits;          /* the longest length within the budget */
} extremes;

static bool labels_move_records(const plan_config *config) {
    return config->label.limit > 0 && config->label_buckets < 2 && !config->by_total;
}

/* A record with a long label counts as a record so long that it would take the same share of a
 * batch. So it joins a bucket with few rows, and its own bucket keeps all of its rows. */
static int64_t weigh(const plan *plan, const extremes *most, int64_t length, int64_t label) {
    const size_budget *budget = &plan->config.label;
    if (!labels_move_records(&plan->config))
        return length;
    __int128_t share = (__int128_t)budget_cost(budget, label) * most->fits + budget->limit - 1;
    return size_max(length, (int64_t)(share / budget->limit));
}

static void fill_histogram(const plan *plan, const extremes *most, length_histogram *histogram) {
    const plan_config *config = &plan->config;
    roster_walk walk = {.roster = &plan->roster};
    for (int64_t i = 0; i < plan->roster.entries; i++) {
        int64_t take = next_take(&walk);
        int64_t length = length_of(&config->lengths, config->length.field, take, 0);
        int64_t label =
            config->label.limit ? length_of(&config->lengths, config->label.field, take, 0) : 0;
        histogram_add(histogram, weigh(plan, most, length, label), 1);
    }
    histogram_add(histogram, weigh(plan, most, most->length, most->label), 0);
}

static int default_buckets(const plan *plan, const extremes *most, int64_t total_length) {
    int64_t batches = total_length / size_max(most->fits, 1);
    if (plan->config.batch_size > 0)
        batches = size_max(batches, plan->roster.entries / plan->config.batch_size);
    int64_t nested = size_max(plan->config.label_buckets, 1);
    int64_t filled = batches / plan->config.world_size / STEPS_PER_BUCKET / nested;
    return (int)size_min(size_max(filled, 1), size_min(DEFAULT_BUCKETS, MOST_BUCKETS / nested));
}

static collate_status choose_edges(plan *plan, const extremes *most, collate_error *error) {
    length_histogram histogram;
    TRY(histogram_create(&histogram, error));
    fill_histogram(plan, most, &histogram);
    int wanted = plan->config.buckets;
    collate_status status =
        edges_choose(&plan->edges, &histogram,
                     wanted ? wanted : default_buckets(plan, most, histogram.total), error);
    histogram_free(&histogram);
    return status;
}

/* Each histogram reaches as far as any label that its bucket can get in any epoch. */
static void count_labels(const plan *plan, length_histogram *histograms) {
    const plan_config *config = &plan->config;
    roster_walk walk = {.roster = &plan->roster};
    for (int64_t i = 0; i < plan->roster.entries; i++) {
        int64_t take = next_take(&walk);
        histogram_add(&histograms[plan_bucket_of(plan, &plan->edges, take, 0)],
                      length_of(&config->lengths, config->label.field, take, 0), 1);
    }
    int64_t longest[MOST_BUCKETS] = {0};
    for (int64_t i = 0; i < plan->roster.kept; i++) {
        int64_t record = roster_kept(&plan->roster, i);
        int64_t label = length_of(&config->lengths, config->label.field, record, LENGTH_MOST);
        int last = plan_bucket_of(plan, &plan->edges, record, LENGTH_MOST);
        for (int at = plan_bucket_of(plan, &plan->edges, record, LENGTH_LEAST); at <= last; at++)
            longest[at] = size_max(longest[at], label);
    }
    for (int i = 0; i < plan->edges.count; i++)
        histogram_add(&histograms[i], size_max(longest[i], 1), 0);
}

static collate_status nest_edges(plan *plan, length_histogram *histograms, collate_error *error) {
    for (int i = 0; i < plan->edges.count; i++)
        TRY(histogram_create(&histograms[i], error));
    count_labels(plan, histograms);
    bucket_edges all = {.by_label = true, .are_nested = true}, inner;
    for (int i = 0; i < plan->edges.count; i++) {
        TRY(edges_choose(&inner, &histograms[i], plan->config.label_buckets, error));
        for (int j = 0; j < inner.count; j++) {
            all.lengths[all.count] = plan->edges.lengths[i];
            all.labels[all.count++] = inner.lengths[j];
        }
    }
    if (all.count > 1)
        plan->edges = all;
    return COLLATE_OK;
}

static collate_status split_by_label(plan *plan, collate_error *error) {
    length_histogram histograms[MOST_BUCKETS] = {0};
    collate_status status = nest_edges(plan, histograms, error);
    for (int i = 0; i < MOST_BUCKETS; i++)
        histogram_free(&histograms[i]);
    return status;
}

/* Under a total, rows only bound the memory. Twice the usual number hardly ever cuts a batch. */
static void cap_rows(plan *plan) {
    const plan_config *config = &plan->config;
    int64_t sums[MOST_BUCKETS] = {0}, most[MOST_BUCKETS] = {0};
    roster_walk walk = {.roster = &plan->roster};
    for (int64_t i = 0; i < plan->roster.entries; i++) {
        int64_t take = next_take(&walk);
        int64_t length = length_of(&config->lengths, config->length.field, take, 0);
        int bucket = plan_bucket_of(plan, &plan->edges, take, 0);
        sums[bucket] = size_add(sums[bucket], budget_cost(&config->length, length));
        most[bucket] = size_max(most[bucket], budget_rows(&config->length, length));
    }
    for (int i = 0; i < plan->edges.count; i++) {
        int64_t mean = size_max(sums[i] / size_max(plan->counts[i], 1), 1);
        int64_t rows = size_min(2 * (config->length.limit / mean) + 4, most[i]);
        rows = size_max(rows, budget_rows(&config->length, plan->edges.lengths[i]));
        rows = size_min(rows, 2 * size_max(plan_lines(plan, plan->counts[i]), 1));
        plan->rows[i] = config->batch_size > 0 ? size_min(rows, config->batch_size) : rows;
    }
}

/* The rows follow from a bucket's length, and the labels that it takes follow from its rows. */
static void fit_budgets(plan *plan, const extremes *most) {
    const plan_config *config = &plan->config;
    bucket_edges *edges = &plan->edges;
    edges->by_label |= config->label.limit > 0 && edges->count > 1;
    for (int i = 0; i < edges->count; i++) {
        int64_t rows = budget_rows(&config->length, edges->lengths[i]);
        if (config->batch_size > 0)
            rows = size_min(rows, config->batch_size);
        if (config->label.limit > 0 && edges->are_nested)
            rows = size_min(rows, budget_rows(&config->label, edges->labels[i]));
        else if (config->label.limit > 0 && i == edges->count - 1)
            rows = size_min(rows, budget_rows(&config->label, most->label));
        if (edges->by_label && !edges->are_nested)
            edges->labels[i] = budget_longest(&config->label, config->label.limit / rows);
        plan->rows[i] = rows;
    }
}

/* A bucket's lines are spread evenly over its steps, which can leave rows that none of them uses.
 * Where epochs differ, only a bucket that is far from filling one step gives rows up. */
static void trim_rows(plan *plan) {
    for (int i = 0; i < plan->edges.count; i++) {
        int64_t lines = size_max(plan_lines(plan, plan->counts[i]), 1);
        plan->rows[i] = plan_varies(plan) ? size_min(plan->rows[i], 2 * lines)
                                          : size_ceil_div(lines, plan_steps(plan, i, lines));
    }
}

/* Trainers and learning-rate schedules ask for an epoch's length only once. So epochs that differ
 * all get a number of steps that hardly any of them would pass: four deviations above epoch 0. */
void plan_leave_margin(plan *plan, int64_t steps, double filled, double variance) {
    /* Each bucket rounds up to whole steps: by an amount that varies, and by at most one. */
    double likely = (double)steps + 4 * sqrt(variance + plan->edges.count / 6.0);
    double at_worst = filled + plan->edges.count + 4 * sqrt(variance);
    plan->least_steps = (int64_t)fmin(ceil(likely), floor(at_worst));
}

static void leave_margin_by_counts(plan *plan) {
    int64_t steps = 0;
    double filled = 0, variance = 0;
    for (int i = 0; i < plan->edges.count; i++) {
        double entries = (double)plan->rows[i] * (double)plan->config.world_size;
        steps += plan_steps(plan, i, plan_lines(plan, plan->counts[i]));
        filled += (double)plan->counts[i] / entries;
        variance += (double)plan->counts[i] / entries / entries;
    }
    plan_leave_margin(plan, steps, filled, variance);
}

static collate_status make_buckets(plan *plan, collate_error *error) {
    const plan_config *config = &plan->config;
    extremes most = {0};
    TRY(find_longest(plan, &config->length, &most.length, error));
    if (config->label.limit > 0)
        TRY(find_longest(plan, &config->label, &most.label, error));
    if (plan_has_budget(plan))
        most.fits = budget_longest(&config->length, config->length.limit);
    TRY(choose_edges(plan, &most, error));
    if (config->label_buckets > 1)
        TRY(split_by_label(plan, error));
    if (plan_has_budget(plan) && !config->by_total)
        fit_budgets(plan, &most);
    count_entries(plan, 0, plan->counts);
    return COLLATE_OK;
}

static void fix_rows(plan *plan) {
    const plan_config *config = &plan->config;
    for (int i = 0; i < plan->edges.count; i++) {
        int64_t lines =
            plan_lines(plan, plan_varies(plan) ? plan->roster.entries : plan->counts[i]);
        plan->rows[i] = config->static_shapes ? config->batch_size
                                              : size_min(config->batch_size, size_max(lines, 1));
    }
}

collate_status plan_make(plan *self, const plan_config *config, collate_error *error) {
    *self = (plan){.config = *config,
                   .has_buckets =
                       config->length.limit > 0 || config->buckets > 1 || config->label_buckets > 1,
                   .edges = {.count = 1, .lengths = {LONGEST_LENGTH}},
                   .over_budget = -1};
    TRY(roster_make(&self->roster, &config->roster, &config->lengths, error));
    self->config.roster.part_offsets = NULL; /* they were only lent */
    self->config.roster.weights = NULL;
    self->config.roster.chosen = NULL;
    self->config.roster.weighing = (weighing){0};
    self->counts[0] = self->roster.entries;
    if (self->has_buckets)
        TRY(make_buckets(self, error));
    if (!plan_has_budget(self)) {
        fix_rows(self);
        return COLLATE_OK;
    }
    if (config->by_total) {
        cap_rows(self);
        return COLLATE_OK;
    }
    trim_rows(self);
    if (plan_varies(self))
        leave_margin_by_counts(self);
    return COLLATE_OK;
}

void plan_free(plan *plan) {
    roster_free(&plan->roster);
}

bool plan_can_run_dry(const plan *plan) {
    int64_t fullest = size_ceil_div(plan->roster.entries, plan->edges.count); /* has this or more */
    return plan_varies(plan) && plan_steps(plan, 0, plan_lines(plan, fullest)) == 0;
}

uint64_t plan_layout(const plan *plan) {
    const plan_config *config = &plan->config;
    bool has_budget = plan_has_budget(plan);
    size_t count = (size_t)plan->edges.count;
    uint64_t parts[] = {(uint64_t)config->world_size,
                        (uint64_t)config->tail,
                        4 * plan->packing + (plan->edges.are_nested ? 2 : 0) + plan->has_buckets,
                        config->largest_first && count > 1,
                        has_budget ? checksum(plan->rows, count * sizeof *plan->rows)
                                   : (uint64_t)config->batch_size * 2 + config->drop_last,
                        (uint64_t)plan->least_steps,
                        checksum(plan->edges.lengths, (count - 1) * sizeof(int64_t)),
                        checksum(plan->edges.labels, (count - 1) * sizeof(int64_t))};
    return checksum(parts, sizeof parts);
}
