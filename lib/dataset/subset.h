/* Which records are used: the options subset, split and split_by. */
#pragma once

#include "dataset/dataset.h"

/* Gives a flag for each record, or NULL if those options are not set. The caller frees it, even
 * after a failure. */
collate_status subset_choose(collate_dataset *dataset, const settings *settings, bool **chosen,
                             collate_error *error);
