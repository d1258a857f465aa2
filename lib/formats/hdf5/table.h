/* Records by fields: which cell each record has for each name. All zeros is an empty table. */
#pragma once

#include "formats/hdf5/cell.h"

enum { MOST_FIELDS = 1024 };

#define UNNAMED "" /* the field of a dataset that is itself a record */

typedef struct {
    string_set keys, names;
    buffer cells; /* a buffer of cells for each name, which may stop short of the last record */
} table;

/* Gives the key's record, which is new unless the key is known. */
collate_status table_add_key(table *table, const char *key, int64_t *record, collate_error *error);
collate_status table_put(table *table, const char *name, int64_t record, cell cell,
                         collate_error *error);
/* Gives every name a cell for each record, which has no node where none was put. */
collate_status table_complete(table *table, collate_error *error);
/* Takes records out of a complete table. The other cells move up within their buffers. */
collate_status table_remove(table *table, const bool *is_unwanted, collate_error *error);
void table_free(table *table);

static inline buffer *table_cells(const table *table, int64_t name) {
    return BUFFER_ITEMS(table->cells, buffer) + name;
}

/* Works out the layout of the group `top` and fills the table. */
collate_status layout_read(hdf5_file *h5, node *top, table *table, collate_error *error);

/* The layouts whose datasets each hold one field of all records. */
bool columns_detect(const tree *tree, const node *top);
collate_status columns_read(hdf5_file *h5, node *top, table *table, collate_error *error);
