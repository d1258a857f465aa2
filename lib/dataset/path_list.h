/* The paths that a comma-separated list of paths and globs stands for. */
#pragma once

#include "base/buffer.h"

/* Appends a `char *` for each; a glob's come in byte order. A backslash makes the next character
 * plain, and text that names an existing file is that file. Free the list even after a failure. */
collate_status path_list_expand(const char *text, buffer *paths, collate_error *error);
void path_list_free(buffer *paths);
