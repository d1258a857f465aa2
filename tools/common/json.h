/* Printing JSON to stdout. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Takes `value` over. NULL, as from a json_pack that failed, is out of memory. */
collate_status json_print(json_t *value, size_t flags, collate_error *error);
/* For text that may not be UTF-8, such as a path or a message that was cut. */
json_t *json_lenient_string(const char *text);
