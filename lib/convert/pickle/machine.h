/* Reading a pickle without running it: the only things it can call are those of globals.c. */
#pragma once

#include "convert/pickle/object.h"

/* Reads the pickle that `bytes` starts with, and moves `bytes` past it. */
collate_status py_unpickle(py_file *file, span *bytes, py **object, collate_error *error);

/* ---- globals.c: what the names in a pickle stand for ---- */

collate_status py_find_global(py_file *file, span module, span name, py **found,
                              collate_error *error);
collate_status py_call(py_file *file, const py *callable, const py *arguments, py **result,
                       collate_error *error);
collate_status py_build(py_file *file, py *object, const py *state, collate_error *error);
/* The element type that a torch storage class or dtype stands for; NULL for anything else. */
const py_dtype *py_torch_type(const py *object);

/* ---- torch.c: the two formats of torch.save ---- */

collate_status torch_find_storage(py_file *file, const py *id, py **storage, collate_error *error);
bool torch_is_legacy(span bytes);
collate_status torch_read_legacy(py_file *file, span *bytes, py **object, collate_error *error);
collate_status torch_read_zip(py_file *file, span bytes, py **object, collate_error *error);
/* A storage that pickle.dump has nested as a file of the legacy format. */
collate_status torch_read_nested(py_file *file, const py_bytes *bytes, py **storage,
                                 collate_error *error);
