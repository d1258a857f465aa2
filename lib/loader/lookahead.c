#include "loader/lookahead.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ROWS = 4096,  /* ahead of the ring */
    ROWS_A_TURN = 256, /* beyond one batch, so that the first does not wait for a full queue */
    ROOM_ROWS = 65536, /* in all steps, each of which has room for the largest batch */
    LEAST_STEPS = 4,
    MOST_STEPS = 1024
};

/* What deal_rows has given a slot. */
typedef struct {
    recipe recipe;
    const int64_t *pad_to;
    int64_t *global_counts;
    bool is_listed; /* in its hold */
    hold hold;
} queued_step;

struct lookahead {
    lookahead_config config;
    shelf *shelf;
    slot scout; /* finds a step's pieces, and has no memory for them */
    queued_step *steps;
    int64_t capacity;
    int64_t released, taken, sent, dealt; /* count steps, and rise in this order */
    int64_t rows;                         /* from `taken` to `dealt` */
};

static queued_step *step_at(const lookahead *self, int64_t position) {
    return &self->steps[position % self->capacity];
}

collate_status lookahead_create(const lookahead_config *config, lookahead **out,
                                collate_error *error) {
    const batch_layout *layout = &config->setup->layout;
    *out = NULL;
    if (!setup_is_remote(config->setup))
        return COLLATE_OK;
    lookahead *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->config = *config;
    TRY(shelf_create(&self->shelf, error));
    TRY(slot_reserve_lists(&self->scout, layout, error));
    int64_t count =
        size_min(size_max(ROOM_ROWS / layout->rows, LEAST_STEPS), MOST_STEPS) + config->slots;
    self->steps = calloc((size_t)count, sizeof *self->steps);
    if (!self->steps)
        return FAIL_MEMORY(error);
    self->capacity = count;
    for (queued_step *step = self->steps; step < self->steps + count; step++) {
        step->hold.shelf = self->shelf;
        TRY(recipe_reserve(&step->recipe, layout->rows, error));
        step->global_counts = calloc(layout->tensor_count, sizeof(int64_t));
        if (!step->global_counts)
            return FAIL_MEMORY(error);
    }
    return COLLATE_OK;
}

void lookahead_destroy(lookahead *self) {
    if (!self)
        return;
    for (int64_t i = 0; i < self->capacity; i++) {
        hold_free(&self->steps[i].hold);
        recipe_free(&self->steps[i].recipe);
        free(self->steps[i].global_counts);
    }
    free(self->steps);
    slot_free(&self->scout);
    shelf_destroy(self->shelf);
    free(self);
}

shelf *lookahead_shelf(const lookahead *self) {
    return self ? self->shelf : NULL;
}

void lookahead_clear(lookahead *self) {
    if (!self)
        return;
    for (; self->released < self->dealt; self->released++)
        hold_release(&step_at(self, self->released)->hold);
    self->taken = self->sent = self->dealt;
    self->rows = 0;
}

/* Both have room for the same number of rows. */
static void swap_recipes(recipe *one, recipe *two) {
    recipe kept = *one;
    *one = *two;
    *two = kept;
}

static void deal_step(lookahead *self) {
    slot *scout = &self->scout;
    queued_step *step = step_at(self, self->dealt++);
    deal_rows(self->config.setup, self->config.cursor, scout);
    swap_recipes(&step->recipe, &scout->recipe);
    step->pad_to = scout->pad_to;
    memcpy(step->global_counts, scout->global_counts,
           scout->layout->tensor_count * sizeof(int64_t));
    step->is_listed = false;
    self->rows += step->recipe.count;
}

/* What cannot be listed or sent here is left for its worker to fetch, or to report. */
static bool send_step(lookahead *self, int64_t most_bytes) {
    queued_step *step = step_at(self, self->sent);
    if (!step->is_listed) {
        swap_recipes(&self->scout.recipe, &step->recipe);
        slot_hold_pieces(&self->scout, &step->hold);
        swap_recipes(&self->scout.recipe, &step->recipe);
        step->is_listed = true;
    }
    if (shelf_bytes(self->shelf) + hold_unsent_bytes(&step->hold) > most_bytes)
        return false;
    hold_send(&step->hold, NULL);
    self->sent++;
    return true;
}

/* Another rank may be about to put the next epoch's records into the cache, so with one they are
 * not asked for early. */
static void go_ahead(lookahead *self, int64_t epoch, int64_t most_rows) {
    for (bool goes_on = true; goes_on;) {
        if (self->sent == self->dealt) {
            if (self->rows >= most_rows || self->dealt - self->released == self->capacity)
                return;
            deal_step(self);
        }
        goes_on = step_at(self, self->sent)->recipe.epoch <= epoch + !self->config.has_cache &&
                  send_step(self, self->config.most_bytes);
    }
}

void lookahead_deal(lookahead *self, slot *slot) {
    if (self->taken - self->released == self->config.slots) /* its slot is the one that is free */
        hold_release(&step_at(self, self->released++)->hold);
    self->scout.resident = slot->resident;
    if (self->taken == self->dealt)
        deal_step(self);
    if (self->taken == self->sent)
        send_step(self, SIZE_HUGE);
    queued_step *step = step_at(self, self->taken++);
    swap_recipes(&slot->recipe, &step->recipe);
    slot->pad_to = step->pad_to;
    memcpy(slot->global_counts, step->global_counts, slot->layout->tensor_count * sizeof(int64_t));
    int64_t most_rows = size_min(self->rows + ROWS_A_TURN, MOST_ROWS);
    self->rows -= slot->recipe.count;
    go_ahead(self, slot->recipe.epoch, most_rows);
}
