/* Bringing audio to the channels and the rate that were asked for. */
#pragma once

#include "convert/item.h"

/* `value` is [N] or [N, channels]. One channel comes out as [N]. */
collate_status samples_adjust(job *job, collate_value *value, collate_error *error);
