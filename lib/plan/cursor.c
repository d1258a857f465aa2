#include "plan/cursor.h"

#include <inttypes.h>

#include "base/size.h"

static void schedule_whole(cursor *cursor, int64_t epoch, schedule *schedule) {
    const plan *plan = cursor->plan;
    if (plan->config.by_total) {
        if (cursor->counter.schedule.epoch != epoch || cursor->counter.schedule.first > 0)
            dealer_arrange(&cursor->counter, epoch, &(progress){0});
        *schedule = cursor->counter.schedule;
        return;
    }
    int64_t counts[MOST_BUCKETS];
    plan_count(plan, epoch, counts);
    schedule_make(schedule, plan, epoch, counts, NULL, NULL);
}

static int64_t steps_of(const cursor *cursor, const schedule *schedule) {
    if (schedule->epoch == cursor->own.epoch)
        return cursor->own.steps;
    return schedule_rank_steps(schedule, cursor->rank);
}

/* A resumed epoch stays without what was received, for as long as nobody asks for an earlier step.
 * So step 0 always means the whole epoch. */
static bool is_before_resume(const cursor *cursor, position at) {
    return cursor->earlier.tallies.size > 0 &&
           (at.epoch < cursor->earlier.epoch ||
            (at.epoch == cursor->earlier.epoch && at.step < cursor->resumed.first));
}

static void schedule_for(cursor *cursor, position at, schedule *schedule) {
    if (progress_covers(&cursor->earlier, at.epoch) && !is_before_resume(cursor, at))
        *schedule = cursor->resumed;
    else
        schedule_whole(cursor, at.epoch, schedule);
}

static void arrive(cursor *cursor, position at) {
    cursor->at = at;
    cursor->steps = steps_of(cursor, &cursor->schedule);
}

collate_status cursor_create(cursor *self, const plan *plan, int64_t rank, int64_t epoch,
                             collate_error *error) {
    *self = (cursor){.plan = plan, .rank = rank, .dealt = {epoch, 0}, .own.epoch = -1};
    if (plan->config.by_total)
        TRY(dealer_create(&self->counter, plan, error));
    schedule_whole(self, epoch, &self->schedule);
    arrive(self, self->dealt);
    return dealer_create(&self->dealer, plan, error);
}

void cursor_free(cursor *cursor) {
    own_batches_free(&cursor->own);
    dealer_free(&cursor->counter);
    dealer_free(&cursor->dealer);
    progress_free(&cursor->earlier);
}

static plan_step deal_own(const own_batches *own, int64_t step, recipe *recipe) {
    recipe->epoch = own->epoch;
    recipe->count = own->offsets[step + 1] - own->offsets[step];
    for (int64_t i = 0; i < recipe->count; i++)
        recipe->rows[i] = recipe_row_of(own->takes[own->offsets[step] + i], true);
    return (plan_step){.bucket = own->buckets[step]};
}

plan_step cursor_deal(cursor *cursor, recipe *recipe) {
    dealer *dealer = &cursor->dealer;
    position *dealt = &cursor->dealt;
    for (;; *dealt = (position){dealt->epoch + 1, 0}) {
        if (dealt->epoch == cursor->own.epoch) {
            if (cursor->own.takes && dealt->step < cursor->own.steps)
                return deal_own(&cursor->own, dealt->step++, recipe);
            continue;
        }
        if (dealer->schedule.epoch != dealt->epoch)
            dealer_arrange(dealer, dealt->epoch, &cursor->earlier);
        if (dealt->step < schedule_rank_steps(&dealer->schedule, cursor->rank))
            break;
    }
    plan_step step = schedule_step(&dealer->schedule, dealt->step++);
    dealer_deal(dealer, &step, cursor->rank, recipe);
    return step;
}

void cursor_next_epoch(cursor *cursor) {
    position next = {cursor->at.epoch + 1, 0};
    schedule_whole(cursor, next.epoch, &cursor->schedule);
    arrive(cursor, next);
}

/* The end of one epoch and the start of the next have the same batch ahead of them. */
static position next_batch(const cursor *cursor) {
    return cursor->at.step < cursor->steps ? cursor->at : (position){cursor->at.epoch + 1, 0};
}

collate_status cursor_seek(cursor *cursor, position to, bool *jumped, collate_error *error) {
    schedule found = cursor->schedule;
    bool forgets = is_before_resume(cursor, to);
    bool is_epoch = to.epoch >= 0 && to.epoch <= INT64_MAX / 2;
    if (is_epoch && (to.epoch != cursor->at.epoch || forgets))
        schedule_for(cursor, to, &found);
    int64_t steps = steps_of(cursor, &found);
    if (!is_epoch || to.step < 0 || to.step > steps)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "cannot seek to epoch %" PRId64 ", step %" PRId64
                    ": epochs count from 0 and have %" PRId64 " steps",
                    to.epoch, to.step, steps);
    position before = next_batch(cursor);
    cursor->schedule = found;
    arrive(cursor, to);
    position after = next_batch(cursor);
    *jumped = forgets || before.epoch != after.epoch || before.step != after.step;
    return COLLATE_OK;
}

void cursor_rewind(cursor *cursor) {
    cursor->dealt = next_batch(cursor);
    if (is_before_resume(cursor, cursor->at)) {
        progress_free(&cursor->earlier);
        cursor->dealer.schedule.epoch = -1;
    }
}

json_t *cursor_save(cursor *cursor, const state_terms *terms) {
    schedule *schedule = &cursor->schedule;
    if (cursor->plan->config.by_total) {
        schedule = &cursor->counter.schedule;
        if (schedule->epoch != cursor->at.epoch || schedule->first != cursor->schedule.first)
            dealer_arrange(&cursor->counter, cursor->at.epoch, &cursor->earlier);
    }
    if (cursor->at.epoch != cursor->own.epoch || cursor->at.step == 0)
        return state_write(terms, schedule, cursor->at.step, &cursor->earlier);
    return state_write_own(state_write(terms, schedule, 0, &cursor->earlier), cursor->plan,
                           cursor->at.step, &cursor->own);
}

/* Only what is left out of an epoch takes the dealer to find its steps. */
static collate_status schedule_saved(cursor *cursor, const saved_state *saved, schedule *schedule,
                                     collate_error *error) {
    const progress *earlier = &saved->earlier;
    bool is_whole = true;
    if (progress_covers(earlier, earlier->epoch)) {
        is_whole = dealer_arrange(&cursor->dealer, earlier->epoch, earlier);
        *schedule = cursor->dealer.schedule;
    } else {
        schedule_whole(cursor, earlier->epoch, schedule);
    }
    if (saved->own.steps > 0)
        return COLLATE_OK;
    if (!is_whole || saved->step > schedule->steps ||
        (saved->step >= 0 && saved->step < schedule->first))
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the state is damaged: it counts steps or records that epoch %" PRId64
                    " does not have",
                    earlier->epoch);
    return COLLATE_OK;
}

collate_status cursor_restore(cursor *cursor, saved_state *saved, collate_error *error) {
    schedule found;
    if (progress_covers(&cursor->earlier, cursor->dealer.schedule.epoch))
        cursor->dealer.schedule.epoch = -1;
    collate_status status = schedule_saved(cursor, saved, &found, error);
    if (status == COLLATE_OK) {
        progress replaced = cursor->earlier;
        cursor->earlier = saved->earlier;
        saved->earlier = replaced;
        cursor->schedule = cursor->resumed = found;
        if (cursor->counter.schedule.first > 0)
            cursor->counter.schedule.epoch = -1;
        own_batches_free(&cursor->own);
        if (saved->own.steps > 0)
            cursor->own = saved->own;
        int64_t steps = steps_of(cursor, &found);
        int64_t step = saved->is_over ? steps : size_min(size_max(saved->step, found.first), steps);
        arrive(cursor, (position){found.epoch, step});
    } else {
        cursor->dealer.schedule.epoch = -1;
    }
    cursor_rewind(cursor);
    return status;
}

static bool goes_on_with(const cursor *cursor, const own_batches *own) {
    return cursor_awaits_own(cursor) && cursor->at.epoch == own->epoch && own->steps > 0;
}

collate_status cursor_check_own(const cursor *cursor, const own_batches *own,
                                collate_error *error) {
    if (!goes_on_with(cursor, own) || cursor->at.step == cursor->steps)
        return COLLATE_OK;
    if (own->steps == cursor->steps &&
        (own->rank != cursor->own.rank || own->checksum == cursor->own.checksum))
        return COLLATE_OK;
    if (own->steps == cursor->steps)
        return REFUSE(error, "these are not the batches that the state is from. Seed their "
                             "sampler, and give all of the epoch's again, as they were.");
    return REFUSE(error,
                  "the state is at step %" PRId64 " of %" PRId64
                  " batches, but there are now %" PRId64
                  ". Give all of the epoch's batches again, as they were.",
                  cursor->at.step, cursor->steps, own->steps);
}

void cursor_set_own(cursor *cursor, own_batches *own) {
    position at = {own->epoch, 0};
    if (goes_on_with(cursor, own))
        at.step = cursor->at.step < cursor->steps ? cursor->at.step : own->steps;
    own_batches_free(&cursor->own);
    if (own->steps > 0)
        cursor->own = *own;
    *own = (own_batches){.epoch = -1};
    progress_free(&cursor->earlier);
    cursor->dealer.schedule.epoch = -1;
    schedule_whole(cursor, at.epoch, &cursor->schedule);
    arrive(cursor, at);
    cursor_rewind(cursor);
}
