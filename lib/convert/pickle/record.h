/* One record of a pickle: a dict, a tuple or a bare array. */
#pragma once

#include "convert/pickle/object.h"

enum { COST_OF_RECORD = 512 }; /* against the file's budget */

/* Adds an item. Without `key`, the record's own is used, if it has one. */
collate_status py_read_record(py_file *file, const char *key, py *record, collate_error *error);
/* The position among a dict's items of the value whose name comes first in the list, or -1. */
int64_t py_find_member(py_file *file, const py *dict, const char *names);

/* ---- layouts.c ---- */

/* Finds the records in a whole object. `is_alone` says that its file has no other. */
collate_status py_read_top(py_file *file, py *top, bool is_alone, collate_error *error);
/* The same for the arrays of a file, by their names. `format` is for messages. */
collate_status py_read_arrays(py_file *file, py *dict, const char *format, collate_error *error);
