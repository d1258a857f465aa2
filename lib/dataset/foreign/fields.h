/* Turning a table of cells into a dataset's fields and index. */
#pragma once

#include "dataset/dataset.h"
#include "dataset/foreign/table.h"

/* What a field_index points into. */
typedef struct {
    buffer cells; /* empty once the values are in memory */
    buffer offsets, values;
} foreign_field;

typedef struct foreign {
    source source;
    file_map map; /* with io=mmap */
    table table;  /* owns the keys and the names */
    foreign_field *fields;
} foreign;

/* Describes the fields and takes their cells from the table. Whatever it leaves out, it names. */
collate_status fields_settle(collate_dataset *dataset, const settings *settings,
                             collate_error *error);
/* Fills in the index, and reads the fields that are small enough to be kept in memory. */
collate_status fields_index(collate_dataset *dataset, collate_error *error);
/* Finds the audio field's rate, and checks that all records have the same. */
collate_status fields_find_rate(collate_dataset *dataset, collate_error *error);
