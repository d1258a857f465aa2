/* Parsing and showing text, the same in every locale. */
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

/* Copies what fits of `text`, with \xNN for each byte of a control character or of broken UTF-8,
 * so that a terminal only shows it. Escaping the result again changes nothing. */
void text_escape(char *into, size_t size, const char *text);

/* The same as a value, for an argument of printf. */
typedef struct {
    char text[4096];
} escaped_text;
escaped_text text_escaped(const char *text);
