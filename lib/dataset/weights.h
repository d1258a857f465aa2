/* The weight of each record: the options balance and sample_weights. */
#pragma once

#include "dataset/dataset.h"

/* Gives `weights` for these records, among which the classes are counted. They start at 1. */
collate_status weights_find(const collate_dataset *dataset, const settings *settings,
                            const uint32_t *records, int64_t count, double *weights,
                            collate_error *error);
