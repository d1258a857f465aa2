/* Which records are used: the options subset, split and split_by. */
#pragma once

#include "dataset/dataset.h"

/* All zeros is every record. */
typedef struct subset {
    bool *is_chosen;   /* for each record */
    uint32_t *records; /* those that are, in order */
    int64_t count;
} subset;

/* Call subset_free afterwards, even after a failure. */
collate_status subset_make(subset *subset, collate_dataset *dataset, const settings *settings,
                           collate_error *error);
void subset_free(subset *subset);
