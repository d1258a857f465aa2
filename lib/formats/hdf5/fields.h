/* Turning a table of cells into a dataset's fields and index. */
#pragma once

#include "dataset/source.h"
#include "formats/hdf5/table.h"

/* What a field_index points into. */
typedef struct {
    buffer cells; /* empty once the values are in memory */
    buffer offsets, values;
} hdf5_field;

typedef struct {
    source head;
    hdf5_file h5;
    io_file plain; /* for values that lie in the file as they are delivered */
    table table;   /* owns the keys and the names */
    hdf5_field *fields;
    /* What is kept in memory enters the checksum. In planner state 1, a field such as `Audio` was
     * kept like any other. */
    bool may_keep_audio;
} hdf5_source;

static inline hdf5_source *hdf5_of(const source *head) {
    return (hdf5_source *)head;
}

/* Describes the fields and takes their cells from the table. Whatever it leaves out, it names. */
collate_status fields_settle(source *head, const settings *settings, collate_error *error);
/* Fills in the index, and reads the fields that are small enough to be kept in memory. */
collate_status fields_index(source *head, collate_error *error);
/* Finds each audio field's rate, and checks that all records have the same. */
collate_status fields_find_rate(source *head, collate_error *error);
