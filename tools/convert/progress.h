/* The line on a terminal that shows how far the work is, and messages that must not garble it. */
#pragma once

#include "collate.h"

typedef struct {
    double started, shown;
} progress;

void progress_update(progress *progress, const collate_progress *counts);
/* For a stage whose length is not known. */
void progress_announce(const char *activity, const char *object);
void progress_clear(void);
/* Prints "collate-convert: KIND: TEXT" to stderr. */
void progress_print(const char *kind, const char *text);
