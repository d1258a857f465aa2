#include "plan/cursor.h"

#include <inttypes.h>

#include "base/size.h"

static void schedule_whole(const plan *plan, int64_t epoch, schedule *schedule) {
    int64_t counts[MOST_BUCKETS];
    plan_count(plan, epoch, counts);
    schedule_make(schedule, plan, epoch, counts, NULL);
}

/* A resumed epoch stays without what was received, for as long as nobody asks for an earlier step.
 * So step 0 always means the whole epoch. */
static bool is_before_resume(const cursor *cursor, position at) {
    return cursor->earlier.tallies.size > 0 &&
           (at.epoch < cursor->earlier.epoch ||
            (at.epoch == cursor->earlier.epoch && at.step < cursor->resumed.first));
}

static void schedule_for(const cursor *cursor, position at, schedule *schedule) {
    if (progress_covers(&cursor->earlier, at.epoch) && !is_before_resume(cursor, at))
        *schedule = cursor->resumed;
    else
        schedule_whole(cursor->plan, at.epoch, schedule);
}

static void arrive(cursor *cursor, position at) {
    cursor->at = at;
    cursor->steps = schedule_rank_steps(&cursor->schedule, cursor->rank);
}

collate_status cursor_create(cursor *self, const plan *plan, int64_t rank, int64_t epoch,
                             collate_error *error) {
    *self = (cursor){.plan = plan, .rank = rank, .dealt = {epoch, 0}};
    schedule_whole(plan, epoch, &self->schedule);
    arrive(self, self->dealt);
    return dealer_create(&self->dealer, plan, error);
}

void cursor_free(cursor *cursor) {
    dealer_free(&cursor->dealer);
    progress_free(&cursor->earlier);
}

plan_step cursor_deal(cursor *cursor, recipe *recipe) {
    dealer *dealer = &cursor->dealer;
    position *dealt = &cursor->dealt;
    for (;; *dealt = (position){dealt->epoch + 1, 0}) {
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
    schedule_whole(cursor->plan, next.epoch, &cursor->schedule);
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
    int64_t steps = schedule_rank_steps(&found, cursor->rank);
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
    return state_write(terms, &cursor->schedule, cursor->at.step, &cursor->earlier);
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
        schedule_whole(cursor->plan, earlier->epoch, schedule);
    }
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
        int64_t step =
            size_min(size_max(saved->step, found.first), schedule_rank_steps(&found, cursor->rank));
        arrive(cursor, (position){found.epoch, step});
    } else {
        cursor->dealer.schedule.epoch = -1;
    }
    cursor_rewind(cursor);
    return status;
}
