/* One table of cases for every back end. */
#pragma once

#include "backend/backend.h"

/* Runs each case on random values into a poisoned, guarded buffer, and compares it with what the
 * definition gives, element by element. */
void run_pad_cases(const backend *backend);

/* A batch of odd lengths like real clips', int16 to float32. Gives its output's bytes. */
int64_t run_clip_case(const backend *backend);
