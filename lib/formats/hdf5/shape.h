/* From the cells of a field to its type and shape: choose, check each record, then describe. */
#pragma once

#include "formats/hdf5/cell.h"

typedef struct {
    const tree *tree;
    const string_set *keys;
    const char *name;
    cell *cells;         /* one for each key, and at least one with a node */
    bool is_named_audio; /* by its own name, or by the option audio_fields */
    /* From shape_choose: */
    const cell *model; /* is like most others, and is not empty unless they all are */
    bool is_boxed;     /* holds numbers, some of them as arrays of one */
} field_cells;

/* Chooses the axis that varies, and sets each cell's length. */
void shape_choose(field_cells *field);
/* Whether a record has the field, and agrees with the model. */
collate_status shape_check(const field_cells *field, int64_t record, collate_error *error);
/* Fills in type, shape and lengths, once only records that passed the check are left. */
collate_status shape_describe(const field_cells *field, collate_field *info, collate_error *error);
