/* Seeded properties of whole epochs. A failure names its seed. */
#include <math.h>

#include "plan/job.h"

enum { SEEDS = 1000 };

/* Criterion reports every assertion to its runner, which is too slow for these loops. */
#define HOLDS(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail("seed %d: %s", (int)data.roster.seed, #condition);                      \
    } while (0)

static corpus data;
static job run;

static plan_config draw_case(uint64_t seed) {
    corpus_draw(&data, seed);
    return job_draw(&run, &data);
}

static bool is_kept(int64_t part, int64_t record) {
    int64_t length = data.lengths[FIELD_AUDIO][record];
    return (!data.roster.filter_count || (length >= 20 && length <= 350)) &&
           (!data.roster.chosen || data.chosen[record]) &&
           (!data.roster.weights || data.weights[part] > 0);
}

static int64_t length_now(int field, const recipe_row *row) {
    return length_of(&data.source, field, recipe_take(row), run.ranks[0].at.epoch);
}

static double cost_of(const recipe *batch, int field) {
    double most = 0, sum = 0,
           quadratic = field == FIELD_AUDIO ? run.plan.config.length.quadratic : 0;
    for (int64_t i = 0; i < batch->count; i++) {
        double cost =
            (double)size_round_up(length_now(field, &batch->rows[i]), run.multiples[field]);
        cost += quadratic ? cost * cost / quadratic : 0;
        most = fmax(most, cost);
        sum += cost;
    }
    return run.plan.config.by_total ? sum : (double)batch->count * most;
}

Test(epochs, every_record_comes_once_with_few_fillers) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        plan_config config = draw_case(seed);
        config.roster.weights = data.roster.weights = NULL;
        config.roster.weighing = (weighing){0};
        job_start(&run, &config, draw(&data, 0, 3));
        int seen[MOST_RECORDS] = {0}, fillers[MOST_BUCKETS] = {0};
        while (job_step(&run, seen)) {
            for (const recipe *batch = run.batches; batch < run.batches + config.world_size;
                 batch++) {
                HOLDS(config.by_total || batch->count == run.batches[0].count);
                HOLDS(!config.static_shapes || batch->count == run.plan.rows[run.step.bucket]);
                for (int64_t i = 0; i < batch->count; i++)
                    fillers[run.step.bucket] += !batch->rows[i].valid;
            }
            bool pads_rows =
                config.static_shapes || (config.largest_first && plan_varies(&run.plan));
            HOLDS(pads_rows || fillers[run.step.bucket] < config.world_size);
        }
        for (int64_t record = 0; record < data.records; record++)
            HOLDS(seen[record] == is_kept(0, record));
        job_stop(&run);
    }
}

Test(epochs, no_batch_passes_a_limit) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        plan_config config = draw_case(seed);
        config.tail = (int)draw(&data, TAIL_REPEAT, TAIL_DROP);
        config.drop_last = draw(&data, 0, 1);
        job_start(&run, &config, draw(&data, 0, 3));
        int seen[MOST_RECORDS] = {0};
        while (job_step(&run, seen)) {
            for (const recipe *batch = run.batches; batch < run.batches + config.world_size;
                 batch++) {
                HOLDS(batch->count <= run.plan.rows[run.step.bucket]);
                HOLDS(!config.batch_size || batch->count <= config.batch_size);
                HOLDS(!config.length.limit || cost_of(batch, FIELD_AUDIO) <= config.length.limit);
                HOLDS(!config.label.limit || cost_of(batch, FIELD_LABEL) <= config.label.limit);
                HOLDS(!config.drop_last || config.length.limit ||
                      batch->count == config.batch_size);
            }
        }
        job_stop(&run);
    }
}

Test(epochs, global_counts_are_the_sums_over_the_ranks) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        plan_config config = draw_case(seed);
        config.tail = (int)draw(&data, TAIL_REPEAT, TAIL_UNEVEN);
        config.drop_last = draw(&data, 0, 1);
        job_start(&run, &config, draw(&data, 0, 3));
        for (int64_t step = 0; step < run.ranks[0].steps; step++) {
            int64_t records = 0, length = 0;
            for (int64_t rank = 0; rank < config.world_size && step < run.ranks[rank].steps;
                 rank++) {
                recipe *batch = &run.batches[rank];
                run.step = cursor_deal(&run.ranks[rank], batch);
                for (const recipe_row *row = batch->rows; row < batch->rows + batch->count; row++) {
                    records += row->valid;
                    length += row->valid * length_now(FIELD_AUDIO, row);
                }
            }
            HOLDS(dealer_global_records(&run.ranks[0].dealer, &run.step) == records);
            HOLDS(dealer_global_length(&run.ranks[0].dealer, &run.step, FIELD_AUDIO) == length);
        }
        job_stop(&run);
    }
}

static void assert_even(const int *seen, int64_t part) {
    int64_t least = INT64_MAX, most = 0;
    for (int64_t record = data.part_offsets[part]; record < data.part_offsets[part + 1]; record++) {
        HOLDS(is_kept(part, record) || seen[record] == 0);
        least = is_kept(part, record) ? size_min(least, seen[record]) : least;
        most = size_max(most, seen[record]);
    }
    HOLDS(most - 1 <= least);
}

Test(epochs, weighted_datasets_are_covered_evenly) {
    for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
        plan_config config = draw_case(seed);
        config.roster.weights = data.roster.weights = data.weights;
        config.roster.weighing = (weighing){0};
        job_start(&run, &config, draw(&data, 0, 1000));
        int seen[MOST_RECORDS] = {0};
        for (int epoch = 0; epoch < 6; epoch++) {
            while (job_step(&run, seen))
                ;
            for (int64_t part = 0; part < config.roster.part_count; part++)
                assert_even(seen, part);
        }
        job_stop(&run);
    }
}

/* Its dues are worked out here from the weights alone. */
Test(epochs, a_weighed_record_comes_as_often_as_it_is_due_with_other_takes) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        plan_config config = draw_case(seed);
        if (!config.roster.weighing.of_records)
            continue;
        config.roster.weights = data.roster.weights = NULL;
        config.roster.weighing.by_size = false;
        double total = 0, kept = 0;
        for (int64_t record = 0; record < data.records; record++) {
            total += is_kept(0, record) * data.record_weights[record];
            kept += is_kept(0, record) && data.record_weights[record] > 0;
        }
        enum { EPOCHS = 8 };
        int all[MOST_RECORDS] = {0};
        job_start(&run, &config, draw(&data, 0, 1000));
        for (int epoch = 1; epoch <= EPOCHS; epoch++) {
            int seen[MOST_RECORDS] = {0};
            int64_t repeats[MOST_RECORDS] = {0}, rows = 0;
            while (job_step(&run, seen))
                for (const recipe *batch = run.batches; batch < run.batches + config.world_size;
                     batch++)
                    for (const recipe_row *row = batch->rows; row < batch->rows + batch->count;
                         row++)
                        repeats[row->record] += row->valid * row->repeat;
            for (int64_t record = 0; record < data.records; record++) {
                double due = is_kept(0, record) * data.record_weights[record] / total * kept;
                all[record] += seen[record];
                rows += seen[record];
                HOLDS(fabs(seen[record] - due) < 1 && fabs(all[record] - epoch * due) < 2);
                HOLDS(repeats[record] == seen[record] * (seen[record] - 1) / 2);
            }
            HOLDS(rows == kept);
        }
        job_stop(&run);
    }
}

Test(epochs, those_that_differ_still_have_one_length_under_a_budget) {
    int64_t epochs = 0, others = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        plan_config config = draw_case(seed);
        config.lengths.vary = data.source.vary = true;
        config.buckets = config.label_buckets = 0;
        config.world_size = 2;
        config.batch_size = 0;
        config.length.limit = 6 * LONGEST;
        job_start(&run, &config, 0);
        int64_t steps = run.ranks[0].steps;
        for (int i = 0; i < 5 && (run.plan.edges.count > 1 || config.by_total); i++, epochs++) {
            cursor_next_epoch(&run.ranks[0]);
            others += run.ranks[0].steps != steps;
        }
        job_stop(&run);
    }
    cr_assert_gt(epochs, SEEDS);
    cr_assert_leq(others, epochs / 500, "%d of %d", (int)others, (int)epochs);
}

static int64_t padded_to(const int64_t *edges, int count, const int64_t *lengths, int records) {
    int64_t total = 0;
    for (int i = 0; i < records; i++) {
        int64_t least = INT32_MAX;
        for (int edge = 0; edge < count; edge++)
            least = edges[edge] >= lengths[i] ? size_min(least, edges[edge]) : least;
        total += least;
    }
    return total;
}

Test(epochs, no_other_edges_pad_less) {
    enum { RECORDS = 11 };
    for (uint64_t seed = 0; seed < SEEDS / 10; seed++) {
        corpus_draw(&data, seed);
        int wanted = (int)draw(&data, 1, 6);
        int64_t lengths[RECORDS], tried[RECORDS], least = INT64_MAX;
        length_histogram histogram;
        OK(histogram_create(&histogram, &error));
        for (int i = 0; i < RECORDS; i++)
            histogram_add(&histogram, lengths[i] = draw(&data, 0, 40) * draw(&data, 0, 40), 1);
        bucket_edges edges;
        OK(edges_choose(&edges, &histogram, wanted, &error));
        histogram_free(&histogram);
        for (unsigned subset = 1; subset < 1 << RECORDS; subset++) {
            int count = 0;
            for (int i = 0; i < RECORDS; i++)
                if (subset >> i & 1)
                    tried[count++] = lengths[i];
            if (count <= wanted)
                least = size_min(least, padded_to(tried, count, lengths, RECORDS));
        }
        HOLDS(edges.count <= wanted);
        HOLDS(padded_to(edges.lengths, edges.count, lengths, RECORDS) == least);
    }
}
