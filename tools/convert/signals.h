/* Signals: those that stop a conversion, and those of a crash inside libhdf5. */
#pragma once

#include <stdbool.h>

/* From now on SIGINT, SIGTERM and SIGHUP are only noted, so that the conversion can clean up.
 * While `is_reading`, one still ends the process if a stalled read keeps it from being heeded. */
void signals_defer(bool is_reading);
/* The signal that was noted, or 0. */
int signals_caught(void);
/* libhdf5 can damage memory in a trial without crashing, and crash on the same file later. */
void signals_blame_crashes_on(const char *hdf5_file);
