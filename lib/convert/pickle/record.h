/* One record of a pickle: a dict, a tuple or a bare array. */
#pragma once

#include "convert/pickle/object.h"

enum { COST_OF_RECORD = 512 }; /* against the file's budget */

/* Adds an item. Without `key`, the record's own is used, if it has one. */
collate_status py_read_record(py_file *file, const char *key, py *record, collate_error *error);
/* The position among a dict's items of the value whose name comes first in the list, or -1. */
int64_t py_find_member(py_file *file, const py *dict, const char *names);
