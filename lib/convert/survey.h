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
/* Turns cells into integers, numbers, sequences or text, or marks them absent. */
void cells_settle(conversion *conversion, const column *column);
/* Marks audio, finds the time axis, and rejects values of another kind than most. */
collate_status shapes_settle(conversion *conversion, const column *column, collate_error *error);
