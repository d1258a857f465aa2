/* One batch for people to look at or to listen to. */
#pragma once

#include "inspect/inspect.h"

typedef struct {
    collate_loader *loader; /* which describes the batch's fields */
    collate_batch *batch;
    int64_t step, rows;
} sample;

/* Loads the batch of --step with every array padded, as [B, T, ...], whatever the option layout
 * says. With `has_warned`, it opens quietly. Call sample_free afterwards, even after a failure. */
collate_status sample_load(sample *sample, const inspection *inspection, bool has_warned,
                           collate_error *error);
void sample_free(sample *sample);

/* Reads a row of an array of samples or floats, without its padding. */
collate_status sample_read(const sample *sample, const collate_field *array, int64_t row,
                           float *into, collate_error *error);

/* Prints the row's key, and a line with the draws of each named transform. */
void sample_print_row(const sample *sample, int64_t row);
