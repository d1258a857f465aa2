/* The audio file that a dataset has kept or linked, so that another can do the same. */
#pragma once

#include "base/buffer.h"

/* All zeros stands for none. */
typedef struct {
    buffer bytes;     /* verified; the caller frees them, after a failure too */
    const char *path; /* of the linked file that has them from `offset` on, or NULL */
    int64_t offset;
    int channel; /* as in value_form */
} stored_file;

/* Finds none for a value that is surely only a segment. Whether it is whole, the decoder knows. */
collate_status stored_file_read(const collate_dataset *dataset, int64_t record, size_t field,
                                stored_file *file, collate_error *error);
