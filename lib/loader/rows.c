#include "loader/rows.h"

#include "base/random.h"

enum {
    LOOK_AHEAD = 4, /* rows; shuffled records miss the cache in every array of the index */
    DRAWS = 1024,
    MOST_REFILLS = 32 /* of a batch that has no good row to copy */
};

static void count_globally(const dealer *dealer, const plan_step *step, assembly *assembly) {
    for (size_t i = 0; i < assembly->spec->tensor_count; i++) {
        const tensor_spec *tensor = &assembly->spec->tensors[i];
        if (tensor->role == ROLE_GLOBAL_RECORDS)
            assembly->global_counts[i] = dealer_global_records(dealer, step);
        else if (tensor->role == ROLE_GLOBAL_LENGTH)
            assembly->global_counts[i] = dealer_global_length(dealer, step, (int)tensor->field);
    }
}

static void locate_rows(const collate_dataset *dataset, assembly *assembly) {
    const recipe *recipe = &assembly->recipe;
    for (int64_t i = 0; i < recipe->count; i++) {
        if (i + LOOK_AHEAD < recipe->count)
            dataset_prefetch(dataset, recipe->rows[i + LOOK_AHEAD].record);
        int64_t record = recipe->rows[i].record;
        assembly->keys[i] = dataset_key(dataset, record);
        __builtin_prefetch(assembly->keys[i]);
        for (size_t field = 0; field < dataset->field_count; field++) {
            if (!assembly->spec->uses[field].is_read)
                continue;
            *assembly_extent(assembly, i, field) = dataset_locate(dataset, field, record);
            assembly_extent(assembly, i, field)->is_blank = recipe->rows[i].is_blank;
        }
    }
}

static void order_and_locate(const blueprint *blueprint, assembly *assembly) {
    recipe *recipe = &assembly->recipe;
    int field = blueprint->spec.sort_field;
    if (field >= 0) {
        for (recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++)
            row->length = length_of(&blueprint->lengths, field, row->record, recipe->epoch);
        recipe_sort(recipe);
    }
    locate_rows(blueprint->dataset, assembly);
}

void rows_deal(const blueprint *blueprint, cursor *cursor, assembly *assembly) {
    plan_step step = cursor_deal(cursor, &assembly->recipe);
    assembly->recipe.bucket = step.bucket;
    assembly->recipe.refills = 0;
    assembly->pad_to = step.has_full_shape ? blueprint_longest(blueprint, step.bucket) : NULL;
    count_globally(&cursor->dealer, &step, assembly);
    order_and_locate(blueprint, assembly);
}

static bool fits(const blueprint *blueprint, const recipe *recipe, int64_t record) {
    const int64_t *longest = blueprint_longest(blueprint, recipe->bucket);
    for (size_t field = 0; field < blueprint->spec.field_count; field++)
        if (spec_reads_array(&blueprint->spec, field) &&
            length_of(&blueprint->lengths, (int)field, record, recipe->epoch) > longest[field])
            return false;
    return true;
}

/* Damage comes in runs, so it draws at random, and goes through all only if few records fit. */
static int64_t find_stand_in(const blueprint *blueprint, const recipe *recipe) {
    for (const recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++)
        if (!row->has_failed)
            return row->record;
    const roster *roster = &blueprint->plan.roster;
    random_stream random = random_start((uint64_t)recipe->refills, recipe->epoch,
                                        recipe->rows[0].record, RANDOM_STAND_IN);
    for (int64_t i = -DRAWS; i < roster->kept; i++) {
        int64_t record = roster_kept(roster, i < 0 ? random_below(&random, roster->kept) : i);
        if (record != recipe->rows[0].record && fits(blueprint, recipe, record))
            return record;
    }
    return -1;
}

/* With buckets, the few records that fit may all be damaged. The row then keeps its lengths and
 * holds zeros. Without them every record fits, so failing again and again means that all is lost.
 */
bool rows_replace_failed(const blueprint *blueprint, assembly *assembly) {
    recipe *recipe = &assembly->recipe;
    int64_t stand_in = ++recipe->refills > MOST_REFILLS ? -1 : find_stand_in(blueprint, recipe);
    if (stand_in < 0 && blueprint->bounds.count == 1)
        return false;
    for (recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++) {
        if (!row->has_failed)
            continue;
        if (row->valid)
            *row = (recipe_row){.was_skipped = true, .skipped = row->record};
        if (stand_in >= 0)
            row->record = stand_in;
        else if (row->was_skipped)
            row->record = row->skipped;
        row->is_blank = stand_in < 0;
        row->has_failed = false;
    }
    order_and_locate(blueprint, assembly);
    return true;
}
