/* Printing JSON to stdout. */
#pragma once

#include "base/json_build.h"

/* Takes `value` over. NULL, as from a json_pack that failed, is out of memory. */
collate_status json_print(json_t *value, size_t flags, collate_error *error);
