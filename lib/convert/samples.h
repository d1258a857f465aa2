/* Bringing audio to the channels and the rate that were asked for. */
#pragma once

#include "convert/item.h"

/* `value` is [N] or [N, channels]. One channel comes out as [N]. */
collate_status samples_adjust(job *job, collate_value *value, collate_error *error);
/* False unless the writer could decode these very samples from their file again. */
bool samples_find_origin(const job *job, const collate_value *value, clip_origin *origin);
