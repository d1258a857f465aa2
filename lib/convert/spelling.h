/* The spellings of one class name. Each call gives text to free, or NULL if memory runs out. Bytes
 * that are not UTF-8 come back as they are, for the writer to refuse. */
#pragma once

/* Unicode's form NFC, with single plain spaces, none at the ends, and nothing invisible. */
char *spelling_tidy(const char *name);
/* The same for names that differ in any space, or in forms such as full-width letters. */
char *spelling_outline(const char *name);
