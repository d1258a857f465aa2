/* The rows of one batch. */
#pragma once

#include "base/error.h"
#include "plan/lengths.h"

typedef struct {
    int64_t record, repeat; /* its take */
    int64_t length;         /* in the length field; only for sorting */
    bool valid;             /* false on a row that only fills up a step */
    /* For on_bad_record=skip: */
    bool has_failed, was_skipped;
    bool is_blank;   /* what lies in the shards is not read, and is zeros */
    int64_t skipped; /* the take that it stands in for */
} recipe_row;

typedef struct {
    recipe_row *rows; /* with as much room again behind them, for sorting */
    int64_t count, capacity;
    int64_t epoch; /* which every draw depends on */
    int bucket;
    int refills; /* how often rows have been replaced */
} recipe;

static inline recipe_row recipe_row_of(int64_t take, bool valid) {
    return (recipe_row){take_record(take), take_repeat(take), .valid = valid};
}

static inline int64_t recipe_take(const recipe_row *row) {
    return take_of(row->record, row->repeat);
}

collate_status recipe_reserve(recipe *recipe, int64_t rows, collate_error *error);
void recipe_free(recipe *recipe);
/* Longest first, and stable. Unlike qsort, it allocates nothing. */
void recipe_sort(recipe *recipe);
