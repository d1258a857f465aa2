#include "convert/formats/csv_rows.h"

#include <csv.h>
#include <inttypes.h>
#include <string.h>

#include "convert/text_file.h"

typedef enum { QUOTES_STRICT, QUOTES_LOOSE, QUOTES_NONE } quoting;

typedef struct {
    csv_rows *into;
    quoting quoting;
    char delimiter;
    csv_row row;
    bool row_has_text, row_is_open;
    int64_t runaway_line; /* of a cell whose quote seems to have swallowed rows */
} splitter;

static void on_cell(void *data, size_t length, void *context) {
    splitter *self = context;
    char *cell = line_trim(arena_text(self->into->memory, data, length));
    bool may_span_lines = self->quoting == QUOTES_STRICT && !strchr(cell, '\t') &&
                          !(self->delimiter == '|' && strchr(cell, '|'));
    if (strchr(cell, '\n') && !may_span_lines && !self->runaway_line)
        self->runaway_line = self->row.line;
    BUFFER_PUSH(&self->into->cells, char *, cell);
    self->row.cell_count++;
    self->row_has_text |= *cell != '\0';
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    splitter *self = context;
    if (self->row_has_text)
        BUFFER_PUSH(&self->into->rows, csv_row, self->row);
    self->row = (csv_row){.first_cell = BUFFER_COUNT(self->into->cells, char *)};
    self->row_has_text = self->row_is_open = false;
}

static int is_space(unsigned char character) {
    return character == ' ';
}

/* The line of the row whose quotes do not fit, or 0. */
static int64_t split(splitter self, const char *text, size_t length, int64_t line) {
    struct csv_parser parser;
    int options =
        CSV_REPALL_NL | CSV_STRICT_FINI | (self.quoting == QUOTES_STRICT ? CSV_STRICT : 0);
    must_have_memory(csv_init(&parser, (unsigned char)options) == 0 ? COLLATE_OK
                                                                    : COLLATE_ERROR_MEMORY);
    csv_set_delim(&parser, (unsigned char)self.delimiter);
    csv_set_quote(&parser, self.quoting == QUOTES_NONE ? '\0' : '"');
    csv_set_space_func(&parser, is_space);
    csv_set_blk_size(&parser, 1 << 16);
    self.into->rows.size = self.into->cells.size = 0;
    bool fits = true;
    for (size_t size; length > 0 && fits; text += size, length -= size, line++) {
        const char *end = memchr(text, '\n', length);
        size = end ? (size_t)(end + 1 - text) : length;
        if (!self.row_is_open)
            self.row.line = line;
        self.row_is_open = true;
        fits = csv_parse(&parser, text, size, on_cell, on_row, &self) == size;
    }
    bool is_unclosed = self.row_is_open && self.row.line < line - 1;
    fits = fits && !is_unclosed && csv_fini(&parser, on_cell, on_row, &self) == 0;
    csv_free(&parser);
    return self.runaway_line ? self.runaway_line : fits ? 0 : self.row.line;
}

/* Spreadsheets quote cells. Common Voice, like most programs that write tabs, does not, and its
 * sentences may start with a quotation mark. */
collate_status csv_rows_parse(csv_rows *rows, const char *text, size_t length, int64_t line,
                              char delimiter, collate_error *error) {
    splitter self = {.into = rows, .delimiter = delimiter, .quoting = QUOTES_STRICT};
    if (split(self, text, length, line) == 0)
        return COLLATE_OK;
    self.quoting = delimiter == '\t' || delimiter == '|' ? QUOTES_NONE : QUOTES_LOOSE;
    int64_t bad_line = split(self, text, length, line);
    if (bad_line == 0)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "line %" PRId64 ": a quote is not closed. Within a quoted cell, write \"\" for \"",
                bad_line);
}

void csv_rows_split_words(csv_rows *rows, char *text, int64_t most) {
    line_reader lines = {.rest = text};
    for (char *line; (line = lines_next(&lines));) {
        csv_row row = {.line = lines.number, .first_cell = BUFFER_COUNT(rows->cells, char *)};
        while (*line && ++row.cell_count < most)
            BUFFER_PUSH(&rows->cells, char *, line_take_word(&line));
        if (*line)
            BUFFER_PUSH(&rows->cells, char *, line);
        BUFFER_PUSH(&rows->rows, csv_row, row);
    }
}

char **csv_rows_cells(const csv_rows *rows, const csv_row *row) {
    return BUFFER_ITEMS(rows->cells, char *) + row->first_cell;
}

void csv_rows_free(csv_rows *rows) {
    buffer_free(&rows->rows);
    buffer_free(&rows->cells);
}
