/* One open dataset or attribute: its type, shape and storage, and its values.
 * All but swap_bytes need HDF5's lock. */
#pragma once

#include "formats/hdf5/file.h"

/* Fills in the node, whose `is_attribute` and `is_elsewhere` are set. Attributes and single values
 * are read at once, since opening an object costs more than reading them. */
collate_status object_describe(hdf5_file *h5, hid_t object, node *node, collate_error *error);
/* Appends all its values to the tree's memory. */
collate_status object_load(tree *tree, hid_t object, node *node, collate_error *error);
/* A new type in which HDF5 gives a node's numbers; negative on failure. */
hid_t object_memory_type(hid_t object, const node *node);

/* Sets the node's kind and what it says of its elements. */
collate_status type_classify(tree *tree, hid_t type, node *node, collate_error *error);
collate_status type_set_other(tree *tree, node *node, const char *what, collate_error *error);

void swap_bytes(char *values, collate_dtype dtype, int64_t count);

#define FAIL_OBJECT(error, what) FAIL_HDF5(error, COLLATE_ERROR_DATA, what)
