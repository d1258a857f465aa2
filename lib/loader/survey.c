#include "loader/survey.h"

static bool is_packed(const batch_spec *spec, int field) {
    int array = spec->uses[field].array;
    return array >= 0 && spec->tensors[array].layout == LAYOUT_PACKED;
}

/* Gives the batch's padded size. */
static int64_t add_batch(survey *survey, const blueprint *blueprint, const plan_step *step,
                         const recipe *batch) {
    const size_budget *budget = &blueprint->plan.config.length;
    const batch_spec *spec = &blueprint->spec;
    int field = blueprint->length.field;
    int64_t longest = 0, sum = 0;
    for (const recipe_row *row = batch->rows; row < batch->rows + batch->count; row++) {
        survey->records += row->valid;
        survey->bucket_records[step->bucket] += row->valid;
        survey->fillers += !row->valid;
        if (field < 0)
            continue;
        int64_t source = length_of(&blueprint->lengths, budget->field, row->record, batch->epoch);
        int64_t length = spec_length(spec, (size_t)field, source);
        longest = size_max(longest, source);
        sum += length;
        survey->real_size += (double)(row->valid * length);
        survey->bins[length / survey->bin_width] += row->valid;
    }
    if (field < 0 || is_packed(spec, field))
        return sum;
    if (step->has_full_shape)
        longest = blueprint_longest(blueprint, step->bucket)[budget->field];
    return size_mul(batch->count, budget->padded(budget->context, longest));
}

static void add_step(survey *survey, const blueprint *blueprint, const dealer *dealer,
                     const plan_step *step, recipe *batch) {
    double total = 0, most = 0;
    for (int64_t rank = 0; rank < step->ranks; rank++) {
        dealer_deal(dealer, step, rank, batch);
        int64_t size = add_batch(survey, blueprint, step, batch);
        total += (double)size;
        most = (double)size > most ? (double)size : most;
        if (size > survey->largest_size || survey->largest_rows == 0) {
            survey->largest_size = size;
            survey->largest_rows = batch->count;
        }
    }
    survey->steps++;
    survey->bucket_steps[step->bucket]++;
    survey->padded_size += total;
    survey->imbalance += total > 0 ? most * (double)step->ranks / total : 1;
}

collate_status survey_epoch(survey *self, const blueprint *blueprint, cursor *cursor,
                            collate_error *error) {
    int field = blueprint->length.field;
    int64_t longest = field < 0 ? 0 : spec_longest(&blueprint->spec, (size_t)field);
    *self = (survey){.bin_width = longest / SURVEY_BINS + 1};
    recipe batch = {0};
    TRY(recipe_reserve(&batch, blueprint->spec.rows, error));
    dealer *dealer = &cursor->dealer;
    if (dealer->schedule.epoch != cursor->at.epoch)
        dealer_arrange(dealer, cursor->at.epoch, &cursor->earlier);
    for (int64_t i = cursor->at.step; i < dealer->schedule.steps; i++) {
        plan_step step = schedule_step(&dealer->schedule, i);
        add_step(self, blueprint, dealer, &step, &batch);
    }
    recipe_free(&batch);
    return COLLATE_OK;
}
