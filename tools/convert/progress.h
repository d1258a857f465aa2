/* The line on a terminal that shows how far the work is, and messages that must not garble it. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t total;
    double started, shown;
} progress;

progress progress_start(int64_t total);
void progress_update(progress *progress, int64_t done, int64_t bytes);
/* For a stage whose length is not known. */
void progress_announce(const char *activity, const char *object);
void progress_clear(void);
/* Prints "collate-convert: KIND: TEXT" to stderr. */
void progress_print(const char *kind, const char *text);
