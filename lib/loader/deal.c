#include "loader/deal.h"

#include "base/random.h"

enum {
    DRAWS = 1024,
    MOST_REFILLS = 32 /* of a batch that has no good row to copy */
};

static void count_globally(const dealer *dealer, const plan_step *step, slot *slot) {
    for (size_t i = 0; i < slot->layout->tensor_count; i++) {
        const tensor_layout *tensor = &slot->layout->tensors[i];
        if (tensor->role == ROLE_GLOBAL_RECORDS)
            slot->global_counts[i] = dealer_global_records(dealer, step);
        else if (tensor->role == ROLE_GLOBAL_LENGTH)
            slot->global_counts[i] =
                dealer_global_length(dealer, step, layout_node(slot->layout, tensor->field));
    }
}

void deal_rows(const setup *setup, cursor *cursor, slot *slot) {
    plan_step step = cursor_deal(cursor, &slot->recipe);
    slot->recipe.bucket = step.bucket;
    slot->recipe.refills = 0;
    slot->pad_to = step.has_full_shape ? setup_longest(setup, step.bucket) : NULL;
    count_globally(&cursor->dealer, &step, slot);
    slot_sort(slot);
}

static bool fits(const setup *setup, const recipe *recipe, int64_t record) {
    const int64_t *longest = setup_longest(setup, recipe->bucket);
    const pipeline *pipeline = &setup->pipeline;
    for (const int *node = pipeline->needed; node < pipeline->needed + pipeline->needed_count;
         node++)
        if (!pipeline->nodes[*node].is_partner &&
            pipeline_length(pipeline, *node, recipe->epoch, record) > longest[*node])
            return false;
    return true;
}

/* Damage comes in runs, so it draws at random, and goes through all only if few records fit. */
static int64_t find_stand_in(const setup *setup, const recipe *recipe) {
    for (const recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++)
        if (!row->has_failed)
            return recipe_take(row);
    const roster *roster = &setup->plan.roster;
    random_stream random = random_start((uint64_t)recipe->refills, recipe->epoch,
                                        recipe->rows[0].record, RANDOM_STAND_IN);
    for (int64_t i = -DRAWS; i < roster->kept; i++) {
        int64_t record = roster_kept(roster, i < 0 ? random_below(&random, roster->kept) : i);
        if (record != recipe->rows[0].record && fits(setup, recipe, record))
            return record;
    }
    return -1;
}

/* With buckets, the few records that fit may all be damaged. The row then keeps its lengths and
 * holds zeros. Without them every record fits, so failing again and again means that all is lost.
 */
bool deal_stand_ins(const setup *setup, slot *slot) {
    recipe *recipe = &slot->recipe;
    /* Under a total, any other record could take the batch past it. */
    bool stays = ++recipe->refills > MOST_REFILLS || setup->plan.config.by_total;
    int64_t stand_in = stays ? -1 : find_stand_in(setup, recipe);
    if (stand_in < 0 && setup->bounds.count == 1 && !setup->plan.config.by_total)
        return false;
    for (recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++) {
        if (!row->has_failed)
            continue;
        if (row->valid)
            *row = (recipe_row){.was_skipped = true, .skipped = recipe_take(row)};
        if (stand_in >= 0 || row->was_skipped) {
            int64_t take = stand_in >= 0 ? stand_in : row->skipped;
            row->record = take_record(take);
            row->repeat = take_repeat(take);
        }
        row->is_blank = stand_in < 0;
        row->has_failed = false;
    }
    slot_sort(slot);
    return true;
}
