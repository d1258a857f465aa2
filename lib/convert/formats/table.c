/* CSV and TSV manifests: a header, then a row for each audio file. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "convert/audio.h"
#include "convert/formats/audio_columns.h"
#include "convert/formats/csv_rows.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define DELIMITERS "\t,;|"

enum { MOST_TITLE_LINES = 100, NO_COLUMN = -1 };

typedef struct {
    const char *text; /* where the header starts; NULL if there is none */
    int64_t line;
    char delimiter;
    int64_t score;
} header_place;

typedef struct {
    const char *path;
    const char **names;
    int64_t count;
    int64_t file, key, offset, duration; /* columns, or NO_COLUMN */
    field_form form;
} layout;

/* "Speaker ID" and "speaker_id" are one column. */
static char *normalise_name(conversion *run, const char *cell) {
    cell += strspn(cell, "# ");
    char *name = arena_zeros(&run->arena, strlen(cell) + 1), *into = name;
    for (; *cell; cell++) {
        if (!strchr(" \n/-", *cell))
            *into++ = (char)tolower((unsigned char)*cell);
        else if (into > name && into[-1] != '_')
            *into++ = '_';
    }
    return name;
}

typedef struct {
    int64_t filled;
    bool names_files, has_file;
} line_facts;

static line_facts examine(conversion *run, const char *line, char delimiter) {
    line_facts facts = {0};
    csv_rows rows = {.memory = &run->arena};
    if (csv_rows_parse(&rows, line, strcspn(line, "\n"), 1, delimiter, NULL) == COLLATE_OK) {
        for (int64_t i = 0; i < BUFFER_COUNT(rows.cells, char *); i++) {
            const char *cell = BUFFER_ITEMS(rows.cells, char *)[i];
            facts.filled += *cell != '\0';
            facts.names_files |= name_is_in(normalise_name(run, cell), PATH_NAMES);
            facts.has_file |= name_is_audio_file(cell);
        }
    }
    csv_rows_free(&rows);
    return facts;
}

/* The header is the line above the first audio file that names a column of paths; of several,
 * the one with the most cells. Failing that, it is the last line as wide as that file's. */
static header_place find_header(conversion *run, const char *text, char delimiter) {
    header_place named = {0}, previous = {0};
    for (int64_t line = 1; *text && line <= MOST_TITLE_LINES; line++) {
        line_facts facts = examine(run, text, delimiter);
        header_place here = {text, line, delimiter, facts.filled};
        if (facts.has_file && !named.text && facts.filled > 1 &&
            previous.score >= facts.filled - 1 && previous.score > 1)
            return previous;
        if (facts.has_file)
            break;
        if (facts.names_files && MOST_FIELDS + facts.filled > named.score) {
            named = here;
            named.score += MOST_FIELDS;
        }
        if (facts.filled > 0)
            previous = here;
        text += strcspn(text, "\n");
        text += *text != '\0';
    }
    return named;
}

static int64_t find_column(const layout *table, const char *list) {
    int64_t best = NO_COLUMN;
    for (int64_t i = 0; i < table->count; i++)
        if (name_is_in(table->names[i], list) &&
            (best == NO_COLUMN ||
             name_rank(table->names[i], list) < name_rank(table->names[best], list)))
            best = i;
    return best;
}

static const char *cell_at(const csv_rows *rows, const csv_row *row, int64_t column) {
    return column >= 0 && column < row->cell_count ? csv_rows_cells(rows, row)[column] : "";
}

static collate_status read_header(conversion *run, const csv_rows *rows, layout *table,
                                  collate_error *error) {
    const csv_row *header = BUFFER_ITEMS(rows->rows, csv_row);
    table->count = header->cell_count;
    while (!*cell_at(rows, header, table->count - 1))
        table->count--;
    if (table->count > MOST_FIELDS)
        return FAIL(error, COLLATE_ERROR_DATA, "it has more than %d columns, which is the limit",
                    MOST_FIELDS);
    table->names = arena_zeros(&run->arena, (size_t)table->count * sizeof(char *));
    for (int64_t i = 0; i < table->count; i++) {
        const char *name = normalise_name(run, cell_at(rows, header, i));
        table->names[i] = *name ? name : arena_format(&run->arena, "column_%" PRId64, i + 1);
        for (int64_t j = 0; j < i; j++)
            if (strcmp(table->names[i], table->names[j]) == 0)
                return FAIL(error, COLLATE_ERROR_DATA,
                            "line %" PRId64 ": two columns are called \"%s\"", header->line, name);
    }
    table->file = find_column(table, PATH_NAMES);
    bool is_sure =
        table->file != NO_COLUMN && name_is_audio_file(cell_at(rows, header + 1, table->file));
    table->key = find_column(table, KEY_NAMES);
    for (int64_t i = 0; i < table->count && !is_sure; i++)
        if ((is_sure = name_is_audio_file(cell_at(rows, header + 1, i))))
            table->file = i;
    table->offset = find_column(table, "offset");
    table->duration = find_column(table, "duration");
    if (find_column(table, "start start_time begin") != NO_COLUMN && table->offset == NO_COLUMN)
        note(run,
             "%s: whole files are read. To cut them, give the columns offset and duration, in "
             "seconds",
             table->path);
    return table->file == NO_COLUMN ? COLLATE_END : COLLATE_OK;
}

static void read_seconds(conversion *run, item *into, const char *name, const char *cell,
                         double *seconds) {
    if (*cell && !line_to_number(cell, seconds))
        item_reject(run, into, "its %s is \"%.80s\", and not a number of seconds", name, cell);
}

static void read_row(conversion *run, const layout *table, const csv_rows *rows,
                     const csv_row *row) {
    item *added = item_add(run, table->path, row->line);
    added->from_manifest = true;
    audio_source source = {.path = {cell_at(rows, row, table->file), table->path, false},
                           .column = table->names[table->file]};
    if (table->offset != NO_COLUMN) {
        const char *duration = cell_at(rows, row, table->duration);
        read_seconds(run, added, "offset", cell_at(rows, row, table->offset), &source.start);
        read_seconds(run, added, "duration", duration, &source.until);
        source.extent = *duration ? UNTIL_DURATION : UNTIL_END;
    }
    if (*cell_at(rows, row, table->key))
        added->key = cell_at(rows, row, table->key);
    if (!*source.path.text) {
        item_reject(run, added, "its \"%s\" is empty", table->names[table->file]);
        return;
    }
    item_name_after_file(run, added, source.path.text, &source);
    item_add_audio(run, added, source);
    for (int64_t i = 0; i < size_max(table->count, row->cell_count); i++) {
        const char *cell = cell_at(rows, row, i);
        if (i >= table->count && *cell)
            item_reject(run, added,
                        "it has more cells than the header's %" PRId64
                        ". Put quotes around a cell that holds the delimiter",
                        table->count);
        else if (i < table->count && i != table->file && i != table->key)
            item_add_field(run, added, table->names[i],
                           (field){.dtype = COLLATE_TEXT,
                                   .data = cell,
                                   .form = (uint8_t)(*cell ? table->form : FORM_ABSENT)});
    }
}

static collate_status read_rows(conversion *run, layout *table, const csv_rows *rows,
                                collate_error *error) {
    int64_t count = BUFFER_COUNT(rows->rows, csv_row);
    if (count < 2)
        return FAIL(error, COLLATE_ERROR_DATA, "it has a header but no rows");
    TRY(read_header(run, rows, table, error));
    const csv_row *all = BUFFER_ITEMS(rows->rows, csv_row);
    int64_t first = BUFFER_COUNT(run->items, void *);
    for (int64_t i = 1; i < count; i++) /* files that were joined repeat their header */
        if (strcmp(cell_at(rows, &all[i], table->file), cell_at(rows, all, table->file)) != 0 ||
            !*cell_at(rows, all, table->file))
            read_row(run, table, rows, &all[i]);
    return audio_columns_settle(run, table->path, first, error);
}

/* A table has a header that names a column of audio files. */
static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    if (name_is_in(name_extension(path), "scp"))
        return COLLATE_END;
    header_place header = {0};
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        header_place found = find_header(run, text, *delimiter);
        if (found.score > header.score)
            header = found;
    }
    if (!header.text)
        return COLLATE_END;
    if (header.text > text + strspn(text, DELIMITERS " \n"))
        note(run, "%s: the header is line %" PRId64 ", and what is above it is passed over", path,
             header.line);
    layout table = {.path = path, .form = header.delimiter == ';' ? FORM_EURO_CELL : FORM_CELL};
    csv_rows rows = {.memory = &run->arena};
    collate_status status = csv_rows_parse(&rows, header.text, strlen(header.text), header.line,
                                           header.delimiter, error);
    if (status == COLLATE_OK)
        status = read_rows(run, &table, &rows, error);
    csv_rows_free(&rows);
    return status;
}

const input_format table_format = {.read_text = read_text};
