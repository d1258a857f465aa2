/* Several datasets as one: their records one after another, and the fields that they all have. */
#pragma once

#include "dataset/dataset.h"

/* From the open `parts`, fills in the fields, the summary and where each part's are. */
collate_status join_parts(collate_dataset *dataset, const settings *settings, collate_error *error);
