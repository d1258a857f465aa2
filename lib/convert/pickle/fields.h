/* Python's objects as the fields of an item. */
#pragma once

#include "convert/pickle/object.h"

#define NPY_SIGNATURE "\x93NUMPY"

/* An array, or nested lists that would make one. */
typedef struct {
    int ndim;
    int64_t shape[COLLATE_MAX_DIMS];
    collate_dtype dtype;
    bool has_dtype; /* an empty list has none */
} py_block;

/* False if the object is no number, and no regular block of numbers. */
bool py_measure(py_file *file, const py *object, py_block *block);
/* What an array is called that its file leaves unnamed. */
const char *py_block_name(const py_block *block);

/* A dict's members become fields under `name`, which may be NULL for a dict. What is wrong with
 * the value makes the item bad; the call fails only when the file is beyond its limits. */
collate_status item_add_object(py_file *file, item *item, const char *name, py *object,
                               collate_error *error);
/* A key or a field's name: text or an integer. NULL for anything else. */
const char *py_name(py_file *file, const py *object);

/* Adds the array of a .npy file. `name` may be NULL. */
void item_add_npy(conversion *conversion, item *item, const char *name, span bytes);
