/* Decisions that take all items to make. Afterwards every item that is not rejected has the same
 * fields, each of one kind. */
#pragma once

#include "convert/item.h"

collate_status survey_items(conversion *conversion, collate_error *error);

/* The parts of the survey: */

typedef struct {
    item *item;
    field *field;
} column_entry;

/* One field, in all the items that have it. */
typedef struct {
    const char *name;
    column_entry *entries;
    int64_t count;
} column;

#define FOR_EACH_ENTRY(each, column)                                                               \
    for (column_entry *each = (column)->entries; each < (column)->entries + (column)->count; each++)

/* Lengthens file stems that clash, and rejects repeated keys. */
void keys_settle(conversion *conversion);
/* Notes in `marks` the decimal marks that the column's cells leave no doubt of. */
void cells_find_marks(const conversion *conversion, const column *column, int *marks);
/* Turns cells into integers, numbers, sequences or text, or marks them absent. `marks` are those of
 * all columns. */
collate_status cells_settle(conversion *conversion, const column *column, int marks,
                            collate_error *error);
/* Tells class names from transcripts, tidies and checks them, and splits lists of them. */
collate_status labels_settle(conversion *conversion, const column *column, collate_error *error);
/* Marks audio, finds the time axis, and rejects values of another kind than most. */
collate_status shapes_settle(conversion *conversion, const column *column, collate_error *error);
