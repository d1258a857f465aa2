/* Trying something in a child process, because it may crash or never end. */
#pragma once

#include "base/error.h"

typedef collate_status (*trial_fn)(void *context, collate_error *error);

/* Gives the outcome of `attempt`. If it does not return, that is COLLATE_ERROR_DATA, with a message
 * that starts with `what`. Call it while the process has one thread. */
collate_status trial_run(const char *what, trial_fn attempt, void *context, collate_error *error);
/* For `attempt`: ends it after this much more processor time. Waiting for a disk takes none. */
void trial_allow(int64_t seconds);
