/* JSON from the files that options name, and for the caller. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `*root` is NULL after a failure, whose message does not name the file. */
collate_status json_file_read(const char *path, json_t **root, collate_error *error);
/* Takes `value` over; NULL stands for a failed allocation. The text is to be freed with free(). */
collate_status json_to_text(json_t *value, char **text, collate_error *error);
