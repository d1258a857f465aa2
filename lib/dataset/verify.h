/* For the sources' part of collate_dataset_verify. */
#pragma once

#include "dataset/source.h"

/* Reads the values that are linked or in a file that `suspects` marks, or all for NULL. Tells
 * `report` (or NULL) of each that fails, and gives their number. */
int64_t verify_records(const source *source, const bool *suspects, collate_damage_fn report,
                       void *context);
