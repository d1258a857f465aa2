/* Parsing and comparing text, the same in every locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each takes the whole of `text` or fails. */
bool text_to_integer(const char *text, int64_t *value);
bool text_to_double(const char *text, double *value);

bool text_is_utf8(const char *text);
/* The part of a dotted name after its last dot. */
const char *text_last_part(const char *name);

/* Finds the candidate nearest to a mistyped word: start with {word}, then offer each one. */
typedef struct {
    const char *word;
    const char *best;
    size_t distance;
} text_nearest;

void text_nearest_offer(text_nearest *nearest, const char *candidate);
