/* What was meant by a name that is not known. */
#pragma once

#include <stddef.h>

/* Start with {word}, or with suggest_option, and then offer each candidate. */
typedef struct {
    const char *word;
    const char *best;   /* NULL unless a candidate is near */
    const char *advice; /* a space and a sentence, or "" */
    size_t distance;
} suggestion;

/* Knows what Lhotse, NeMo and DataLoader call our options. */
suggestion suggest_option(const char *name);
void suggest_offer(suggestion *suggestion, const char *candidate);
