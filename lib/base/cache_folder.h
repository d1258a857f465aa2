/* Where the library keeps what it can make or fetch again. */
#pragma once

#include "base/error.h"

/* Makes the folder `name`, and any that are missing above it, in `cache_dir` or, for NULL, in
 * libcollate in the XDG cache folder. The caller frees `*path`, which is absolute. */
collate_status cache_folder(const char *cache_dir, const char *name, char **path,
                            collate_error *error);
