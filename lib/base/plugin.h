/* Plug-ins lie beside libcollate.so, and are loaded when they are first needed. None is ever
 * unloaded, since their libraries have exit handlers. */
#pragma once

#include "base/error.h"

/* Finds `symbol` in `file`, or in the file that the environment's `variable` (or NULL) names.
 * COLLATE_ERROR_NOT_FOUND means that this build has no such plug-in. The message gives only the
 * cause. */
collate_status plugin_load(const char *file, const char *variable, const char *symbol, void **found,
                           collate_error *error);
