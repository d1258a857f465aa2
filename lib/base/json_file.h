/* JSON files that options name. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `*root` is NULL after a failure, whose message does not name the file. */
collate_status json_file_read(const char *path, json_t **root, collate_error *error);
