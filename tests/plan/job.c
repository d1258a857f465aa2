#include "plan/job.h"

int64_t draw(corpus *corpus, int64_t least, int64_t most) {
    return least + random_below(&corpus->random, most - least + 1);
}

static int64_t length_in(const void *context, int field, int64_t take, int64_t epoch) {
    const corpus *corpus = context;
    int64_t stored = corpus->lengths[field][take_record(take)];
    if (!corpus->source.vary || field == FIELD_LABEL || epoch == LENGTH_STORED)
        return stored;
    random_stream random = random_start(corpus->roster.seed, epoch, take, RANDOM_SPEED);
    int64_t tenths = epoch == LENGTH_LEAST  ? 8
                     : epoch == LENGTH_MOST ? 10
                                            : 8 + random_below(&random, 3);
    return stored * tenths / 10;
}

static void draw_lengths(corpus *corpus) {
    int64_t kind = draw(corpus, 0, 3);
    for (int64_t i = 0; i < corpus->records; i++) {
        int64_t even = draw(corpus, 0, LONGEST);
        int64_t kinds[] = {even, even * even / LONGEST * even / LONGEST, even / 200 * 200, 77};
        corpus->lengths[FIELD_AUDIO][i] = kinds[kind];
        corpus->lengths[FIELD_LABEL][i] =
            draw(corpus, 0, draw(corpus, 0, 20) ? kinds[kind] / 20 : LONGEST_LABEL);
    }
}

static collate_status weigh(const void *context, const uint32_t *records, int64_t count,
                            double *weights, collate_error *unused) {
    (void)unused;
    for (int64_t i = 0; i < count; i++)
        weights[i] = ((const corpus *)context)->record_weights[records[i]];
    return COLLATE_OK;
}

/* Each dataset keeps its first record. */
static void draw_choice(corpus *self) {
    for (int64_t i = 0; i < self->records; i++) {
        self->chosen[i] = draw(self, 0, 3) > 0;
        self->record_weights[i] = (double)draw(self, 0, draw(self, 0, 9) ? 4 : 60);
    }
    for (int64_t i = 0; i < self->roster.part_count; i++)
        self->record_weights[self->part_offsets[i]] = self->chosen[self->part_offsets[i]] = true;
    self->roster.chosen = draw(self, 0, 3) ? NULL : self->chosen;
    if (draw(self, 0, 2) == 0)
        self->roster.weighing = (weighing){draw(self, 0, 2) ? weigh : NULL,
                                           self,
                                           draw(self, 0, 1),
                                           draw(self, 0, 1),
                                           0.5,
                                           FIELD_AUDIO};
}

void corpus_draw(corpus *self, uint64_t seed) {
    *self = (corpus){.random = random_start(seed, 0, 0, RANDOM_PLAN)};
    self->records = draw(self, 1, draw(self, 0, 3) ? MOST_RECORDS : 12);
    draw_lengths(self);
    self->source = (length_source){length_in, self, draw(self, 0, 3) == 0};
    int64_t parts = draw(self, 1, size_min(self->records, 3));
    for (int64_t i = 0; i < parts; i++) {
        self->part_offsets[i + 1] = self->records * (i + 1) / parts;
        self->lengths[FIELD_AUDIO][self->part_offsets[i]] = 200; /* which every filter keeps */
        self->weights[i] = (double)draw(self, i == 0, 9);
    }
    self->roster = (roster_config){.part_count = parts,
                                   .part_offsets = self->part_offsets,
                                   .filters = {{FIELD_AUDIO, 20, 350}},
                                   .seed = seed};
    self->roster.weights = draw(self, 0, 2) ? NULL : self->weights;
    self->roster.filter_count = draw(self, 0, 2) == 0;
    self->roster.shuffle = draw(self, 0, 5) > 0;
    draw_choice(self);
}

static int64_t round_up(const void *multiple, int64_t length) {
    return size_round_up(length, *(const int64_t *)multiple);
}

plan_config job_draw(job *job, corpus *corpus) {
    plan_config config = {
        .lengths = corpus->source,
        .roster = corpus->roster,
        .length = {FIELD_AUDIO, 0, round_up, .context = &job->multiples[FIELD_AUDIO]},
        .label = {FIELD_LABEL, 0, round_up, .context = &job->multiples[FIELD_LABEL]}};
    job->multiples[FIELD_AUDIO] = draw(corpus, 0, 2) ? 1 : 16;
    job->multiples[FIELD_LABEL] = draw(corpus, 0, 2) ? 1 : 8;
    config.world_size = draw(corpus, 1, MOST_RANKS);
    config.buckets = draw(corpus, 0, 1) ? (int)draw(corpus, 1, 40) : 0;
    config.static_shapes = draw(corpus, 0, 4) == 0;
    config.largest_first = draw(corpus, 0, 4) == 0;
    if (draw(corpus, 0, 2))
        config.length.limit = draw(corpus, LONGEST, 8 * LONGEST);
    if (config.length.limit && draw(corpus, 0, 2) == 0)
        config.label.limit = draw(corpus, LONGEST_LABEL, 5 * LONGEST_LABEL);
    if (!config.length.limit || draw(corpus, 0, 3) == 0)
        config.batch_size = draw(corpus, 1, 12);
    if (config.length.limit >= 2 * LONGEST && draw(corpus, 0, 3) == 0)
        config.length.quadratic = LONGEST;
    config.label_buckets = draw(corpus, 0, 3) ? 0 : (int)draw(corpus, 2, 6);
    config.by_total =
        config.length.limit && !config.static_shapes && !config.largest_first && draw(corpus, 0, 1);
    return config;
}

void job_start(job *job, const plan_config *config, int64_t epoch) {
    OK(plan_make(&job->plan, config, &error));
    OK(dealer_try_plan(&job->plan, &error));
    for (int64_t rank = 0; rank < config->world_size; rank++) {
        OK(cursor_create(&job->ranks[rank], &job->plan, rank, epoch, &error));
        job->batches[rank] = (recipe){0};
        for (int i = 0; i < job->plan.edges.count; i++)
            OK(recipe_reserve(&job->batches[rank], job->plan.rows[i], &error));
    }
}

void job_stop(job *job) {
    for (int64_t rank = 0; rank < job->plan.config.world_size; rank++) {
        cursor_free(&job->ranks[rank]);
        recipe_free(&job->batches[rank]);
    }
    plan_free(&job->plan);
}

bool job_step(job *job, int *seen) {
    bool is_over = job->ranks[0].at.step == job->ranks[0].steps;
    for (int64_t rank = 0; rank < job->plan.config.world_size; rank++) {
        cursor *cursor = &job->ranks[rank];
        recipe *batch = &job->batches[rank];
        if ((cursor->at.step == cursor->steps) != is_over)
            cr_assert_fail("rank %d is out of step", (int)rank);
        if (is_over) {
            cursor_next_epoch(cursor);
            continue;
        }
        job->step = cursor_deal(cursor, batch);
        cursor->at.step++;
        if (batch->count == 0 || cursor->dealt.epoch != cursor->at.epoch ||
            cursor->dealt.step != cursor->at.step)
            cr_assert_fail("rank %d has an empty batch, or that of another step", (int)rank);
        for (int64_t i = 0; i < batch->count; i++)
            seen[batch->rows[i].record] += batch->rows[i].valid;
    }
    return !is_over;
}

json_t *job_save(job *job) {
    state_terms terms = {json_object(), "audio", .label_field = "label"};
    json_t *state = cursor_save(&job->ranks[0], &terms);
    for (int64_t rank = 1; rank < job->plan.config.world_size; rank++) {
        json_t *other = cursor_save(&job->ranks[rank], &terms);
        if (!json_equal(state, other))
            cr_assert_fail("rank %d has another state", (int)rank);
        json_decref(other);
    }
    json_decref(terms.identity);
    return state;
}

void job_restore(job *job, json_t *state) {
    state_terms terms = {json_object(), "audio", .label_field = "label"};
    for (int64_t rank = 0; rank < job->plan.config.world_size; rank++) {
        saved_state saved;
        OK(state_read(&terms, &job->plan, state, &saved, &error));
        OK(cursor_restore(&job->ranks[rank], &saved, &error));
        progress_free(&saved.earlier);
    }
    json_decref(terms.identity);
}

uint64_t job_checksum(const job *job) {
    uint64_t sum = job->step.has_full_shape;
    for (int64_t rank = 0; rank < job->plan.config.world_size; rank++)
        for (const recipe_row *row = job->batches[rank].rows;
             row < job->batches[rank].rows + job->batches[rank].count; row++)
            sum =
                sum * 1000003 + (uint64_t)((recipe_take(row) * 2 + row->valid) * MOST_RANKS + rank);
    return sum;
}
