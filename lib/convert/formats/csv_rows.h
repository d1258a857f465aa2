/* Splitting delimited text into rows of cells, with libcsv. */
#pragma once

#include "convert/conversion.h"

typedef struct {
    int64_t line; /* on which it starts */
    int64_t first_cell, cell_count;
} csv_row;

/* All zeros is an empty one. Rows with only empty cells are left out. */
typedef struct {
    buffer rows;  /* csv_row */
    buffer cells; /* char *, into `memory` */
    arena *memory;
} csv_rows;

/* Splits `length` bytes, whose first line has the number `line`. */
collate_status csv_rows_parse(csv_rows *rows, const char *text, size_t length, int64_t line,
                              char delimiter, collate_error *error);
/* Splits the text in place at blanks, into up to `most` cells. The last is the rest of its line. */
void csv_rows_split_words(csv_rows *rows, char *text, int64_t most);
char **csv_rows_cells(const csv_rows *rows, const csv_row *row);
void csv_rows_free(csv_rows *rows);
