/* What the names in a file give away. Case is ignored. docs/hdf5.md lists them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool name_is_field(const char *name);  /* a usual field of a record, such as "label" */
bool name_is_values(const char *name); /* says nothing of its own, such as "data" */
bool name_is_key(const char *name);
bool name_is_statistic(const char *name); /* over all records, such as "mean" */
bool name_is_split(const char *name);

enum { NO_BOUNDS, LENGTHS, OFFSETS };

/* Whether a column of this name says where records end. `stem` becomes the length of the name that
 * it is for, as 5 in "label_lengths", or 0 if it names none. */
int name_bounds(const char *name, size_t *stem);
/* Whether bounds with this stem are for whatever column is the main one, as "input_lengths". */
bool name_is_general(const char *bounds, size_t stem);
/* Whether "label_lengths", with its `stem`, is for a column called `name`. */
bool name_has_stem(const char *name, const char *bounds, size_t stem);
