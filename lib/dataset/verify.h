/* For the sources' part of collate_dataset_verify. */
#pragma once

#include "dataset/source.h"

/* Reads every value of those records, and tells `report` (or NULL) of each that fails. Gives their
 * number. */
int64_t verify_records(const source *source, int64_t first, int64_t end, collate_damage_fn report,
                       void *context);
