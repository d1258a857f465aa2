/* Several labels in one text, as a field of the option multi_label has them: "dog,cat", "0 137" or
 * "['dog', 'cat']". The converter and the writer both split them here. */
#pragma once

#include "base/string_set.h"

/* A list that has been split already travels as text too, with one of these before each label. */
#define LABEL_NAME_MARK "\x1f"
#define LABEL_ID_MARK "\x1e"

enum { LONGEST_LABEL = 1023 };

/* The texts of a field share one separator, so that "Chirp, tweet" is one name beside "Dog;Wind".
 * Gives the strongest of those in `text` and `so_far`. NULL stands for spaces. */
const char *labels_separator(const char *so_far, const char *text);

typedef struct {
    const char *rest, *end, *separator;
    bool is_marked, is_quoted;
    const char *fault;            /* why the list could not be read to its end, or NULL */
    char name[LONGEST_LABEL + 1]; /* of the label that was read last */
} label_reader;

void labels_start(label_reader *reader, const char *text, const char *separator);
/* False at the end. `*id` is -1 for a name. Digits without a mark are an id if `digits_are_ids`. */
bool labels_next(label_reader *reader, bool digits_are_ids, int64_t *id);

/* Digits are ids if this holds for all texts of a field: it has only digits, and none of them is
 * the name of one of the `classes`. */
bool labels_allow_ids(const char *text, const char *separator, const string_set *classes);
