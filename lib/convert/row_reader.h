/* Parquet has no small C library, so Python lends the converter a reader of rows, on pyarrow.
 *
 * The row ROW_OF_COLUMNS has one value: a JSON object with an object for each column, which has a
 * "kind", and may have "classes" and a sample "rate". Any other row leaves out what is null.
 *
 *   kind    its value in a row                       if only that column is asked for
 *   value   a number or text
 *   words   a list, as in base/label_list.h
 *   array   an array; or text that says why not      the same
 *   audio   the name of its file, or ""              the file as uint8, or else its path
 *   bytes   the same, and it may not be audio        the same
 *
 * Any other kind says what the column is, and it has no values. */
#pragma once

#include "collate.h"

enum { ROW_OF_COLUMNS = -1 };

/* Any thread may call both. */
typedef struct {
    void *context;
    /* COLLATE_END past the last row. `column` is NULL for all. */
    collate_status (*read)(void *context, const char *path, int64_t row, const char *column,
                           collate_record **record, collate_error *error);
    void (*release)(collate_record *record);
} row_reader;

/* For the conversions of this thread; NULL takes it back. Gives the one that it had. */
const row_reader *parquet_lend_reader(const row_reader *reader);
