/* Seeded properties of stopping and going on. A failure names its seed. */
#include "plan/job.h"

enum { SEEDS = 500 };

static corpus data;
static job before, after;

static void take_steps(job *job, int64_t steps, int *seen) {
    for (int64_t i = 0; i < steps; i++)
        job_step(job, seen);
}

/* Anywhere from where the job is to the end of its epoch. */
static json_t *stop_somewhere(job *job, int *seen) {
    int64_t left = job->ranks[0].steps - job->ranks[0].at.step;
    take_steps(job, draw(&data, 0, draw(&data, 0, 2) ? left / 3 : left), seen);
    return job_save(job);
}

/* To the end of the epoch, and through the next. */
static void assert_same_batches(job *a, job *b) {
    int seen[MOST_RECORDS] = {0};
    for (int ends = 0; ends < 2;) {
        bool goes_on = job_step(a, seen);
        if (job_step(b, seen) != goes_on || (goes_on && job_checksum(a) != job_checksum(b)))
            cr_assert_fail("seed %d: step %d differs", (int)data.roster.seed,
                           (int)a->ranks[0].at.step);
        ends += !goes_on;
    }
}

static void assert_goes_on_alike(job *job, const plan_config *config, json_t *state) {
    job_start(&after, config, 0);
    job_restore(&after, state);
    assert_same_batches(job, &after);
    job_stop(&after);
}

Test(resume, the_same_options_give_the_same_batches) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        corpus_draw(&data, seed);
        plan_config config = job_draw(&before, &data);
        config.tail = (int)draw(&data, TAIL_REPEAT, TAIL_DROP);
        config.drop_last = draw(&data, 0, 3) == 0;
        int seen[MOST_RECORDS] = {0};
        job_start(&before, &config, draw(&data, 0, 5));
        json_t *state = stop_somewhere(&before, seen);
        assert_goes_on_alike(&before, &config, state);
        json_decref(state);
        job_stop(&before);
    }
}

/* Each link has options of its own, and may also be the one that is restored as it was. */
static void run_chain(int64_t epoch, int *seen) {
    json_t *state = NULL;
    for (int64_t links = draw(&data, 2, 6); links > 0; links--) {
        plan_config config = job_draw(&before, &data);
        job_start(&before, &config, state ? 0 : epoch);
        if (state)
            job_restore(&before, state);
        json_decref(state);
        while (links == 1 && before.ranks[0].at.step < before.ranks[0].steps)
            job_step(&before, seen);
        state = stop_somewhere(&before, seen);
        assert_goes_on_alike(&before, &config, state);
        job_stop(&before);
    }
    json_decref(state);
}

Test(resume, a_chain_of_other_options_gives_every_record_once) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        corpus_draw(&data, seed);
        int64_t epoch = draw(&data, 0, 5);
        int wanted[MOST_RECORDS] = {0}, seen[MOST_RECORDS] = {0};
        plan_config config = job_draw(&before, &data);
        job_start(&before, &config, epoch);
        take_steps(&before, before.ranks[0].steps, wanted);
        job_stop(&before);
        run_chain(epoch, seen);
        if (memcmp(seen, wanted, sizeof seen) != 0)
            cr_assert_fail("seed %d: the epoch has other records", (int)seed);
    }
}

Test(resume, a_global_batch_size_keeps_the_global_batches) {
    static const int64_t worlds[] = {1, 2, 3, 4, 6, 8};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        corpus_draw(&data, seed);
        plan_config config = {.lengths = data.source, .roster = data.roster};
        int seen[MOST_RECORDS] = {0}, resumed[MOST_RECORDS];
        for (job *job = &before; job; job = job == &before ? &after : NULL) {
            config.world_size = worlds[draw(&data, 0, 5)];
            config.batch_size = 24 / config.world_size;
            job_start(job, &config, 2);
        }
        json_t *state = stop_somewhere(&before, seen);
        job_restore(&after, state);
        memcpy(resumed, seen, sizeof seen);
        for (bool goes_on = true; goes_on;) {
            bool is_in_step = after.ranks[0].at.step == before.ranks[0].at.step;
            goes_on = job_step(&before, seen);
            if (!is_in_step || job_step(&after, resumed) != goes_on ||
                memcmp(seen, resumed, sizeof seen) != 0)
                cr_assert_fail("seed %d: a global batch differs", (int)seed);
        }
        json_decref(state);
        job_stop(&before);
        job_stop(&after);
    }
}

Test(resume, a_long_chain_of_world_sizes_does_not_grow_the_state) {
    corpus_draw(&data, 1);
    plan_config config = job_draw(&before, &data);
    config.length.limit = LONGEST;
    config.buckets = 5;
    json_t *state = NULL;
    int seen[MOST_RECORDS] = {0};
    for (int link = 0; link < 20; link++) {
        config.world_size = 1 + link % 2;
        job_start(&before, &config, 0);
        if (state)
            job_restore(&before, state);
        json_decref(state);
        cr_assert(job_step(&before, seen));
        state = job_save(&before);
        cr_assert_leq(json_array_size(json_object_get(state, "received")), 2);
        job_stop(&before);
    }
    json_decref(state);
}
