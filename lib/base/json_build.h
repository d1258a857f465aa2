/* Building JSON values. NULL stands for a failed allocation, in arguments and in results. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Takes both over. */
json_t *json_append(json_t *array, json_t *item);
json_t *json_numbers(const int64_t *numbers, int count);
/* For text that may not be UTF-8, such as a path or a message that was cut. */
json_t *json_lenient_string(const char *text);
/* Takes `value` over. The text is to be freed with free(). */
collate_status json_to_text(json_t *value, char **text, collate_error *error);
