/* Files of "KEY VALUE" lines, such as Kaldi's and those of --labels. */
#pragma once

#include "convert/item.h"
#include "convert/text_file.h"

typedef struct {
    char *value; /* the rest of the line */
    int64_t line;
    int64_t repeated_on; /* a later line with the same key, or 0 */
    bool used;
} keyed_entry;

/* Start with only the path, which messages use. */
typedef struct {
    const char *path;
    string_set keys;
    buffer entries; /* keyed_entry, by a key's number */
} keyed_list;

/* Adds the lines of a file. Close the list even after a failure. */
collate_status keyed_list_add(conversion *conversion, const char *path, keyed_list *list,
                              collate_error *error);
/* The entry for `key`. Where there is none, or two, the item is rejected and NULL comes back. */
keyed_entry *keyed_list_take(conversion *conversion, keyed_list *list, const char *key, item *item,
                             const char *what);
/* Also tells of lines that nothing took, unless `conversion` is NULL. */
void keyed_list_close(conversion *conversion, keyed_list *list);

/* Gives the items from `first` on the field `name` from the file, in place of one they have. */
collate_status keyed_list_join(conversion *conversion, const char *path, int64_t first,
                               const char *name, field_form form, collate_error *error);
