/* Messages for the log callback. Not for worker threads: collate.h promises the caller's thread. */
#pragma once

#include "base/error.h"

/* Escapes control characters, as an error does. */
void log_message(collate_log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
/* For the program's own words. */
void log_verbatim(collate_log_level level, const char *message);
/* For this thread, while it repeats work whose messages the caller's thread gives. */
void log_mute(bool muted);
