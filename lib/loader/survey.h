/* Measuring an epoch's batches on all ranks, from the lengths alone. */
#pragma once

#include "loader/blueprint.h"
#include "plan/cursor.h"

enum { SURVEY_BINS = 20 };

/* Lengths and sizes are in rows of the field that the budget or the buckets go by. */
typedef struct {
    int64_t steps, records, fillers;
    double real_size, padded_size; /* of the valid rows; of all rows with their padding */
    double imbalance;              /* each step's largest padded size over its mean, summed */
    int64_t largest_size, largest_rows;
    int64_t bucket_steps[MOST_BUCKETS], bucket_records[MOST_BUCKETS];
    int64_t bin_width, bins[SURVEY_BINS]; /* the valid rows by length */
} survey;

/* Of what the cursor has left of its epoch. The blueprint's spec must be sized. */
collate_status survey_epoch(survey *survey, const blueprint *blueprint, cursor *cursor,
                            collate_error *error);
