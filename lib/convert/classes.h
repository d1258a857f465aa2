/* The names of a field's classes, from the inputs or from --classes. labels.c checks the records
 * against them, and the writer turns names into ids. */
#pragma once

#include "base/label_list.h"
#include "convert/item.h"

/* Whether --multi-label names the field. */
bool classes_are_several(const conversion *conversion, const char *field);
/* As spelling_tidy. The result lasts as long as `name` and the conversion do. */
const char *classes_tidy(conversion *conversion, const char *name);

/* The value of such a field is text. These put one together, and move it into the arena. */
void classes_append(buffer *list, const char *mark, const char *label);
const char *classes_keep(conversion *conversion, buffer *list);
/* The name of an id or, for such a field, the list for its ids. */
const char *classes_name_ids(conversion *conversion, item *item, const collate_field *field,
                             const collate_value *ids);
/* Adds text that was a list of strings, and says so unless the field is such a one. */
void classes_add_joined(conversion *conversion, item *item, const char *name, const char *text,
                        bool has_several);

/* Takes the class names that an input stores for a field. `has_ids` says that its records keep
 * their ids, so that the names must keep their places. */
collate_status classes_adopt(conversion *conversion, const collate_field *field, bool has_ids,
                             collate_error *error);
/* Reads --classes, a dataset or a text file of names. */
collate_status classes_read_given(conversion *conversion, class_list *into, collate_error *error);
/* The same, for the label field. */
collate_status classes_read(conversion *conversion, collate_error *error);
/* For a field that is not written. */
void classes_drop(conversion *conversion, const char *field);
collate_status classes_store(conversion *conversion, collate_writer *writer, collate_error *error);
