/* Ending a long wait early. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

#define CANCEL_SECONDS 0.05 /* between two looks */

/* A thread of the library's has a flag. For NULL, it asks the calling thread's collate_cancel_fn.
 */
collate_status cancel_check(const atomic_bool *is_cancelled, collate_error *error);
