/* CSV and TSV manifests, and plain lists: a row for each audio file, under a header or not. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "convert/finder.h"
#include "convert/formats/csv_rows.h"
#include "convert/formats/manifest.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define DELIMITERS "\t,;|"
#define ID_NAMES FILE_ID_NAMES " " KEY_NAMES

enum { MOST_TITLE_LINES = 100, SAMPLED_ROWS = 100, NO_COLUMN = -1 };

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
    int64_t file, key;  /* columns, or NO_COLUMN */
    int64_t first_row;  /* that is a record */
    const char *folder; /* that a line above the rows names, or NULL */
    bool has_ids;       /* in place of paths */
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
    int64_t cells;
    bool names_files, names_ids, has_file;
} line_facts;

static line_facts examine(conversion *run, const char *line, char delimiter) {
    line_facts facts = {0};
    csv_rows rows = {.memory = &run->arena};
    if (csv_rows_parse(&rows, line, strcspn(line, "\n"), 1, delimiter, NULL) == COLLATE_OK) {
        for (int64_t i = 0; i < BUFFER_COUNT(rows.cells, char *); i++) {
            const char *cell = BUFFER_ITEMS(rows.cells, char *)[i];
            facts.cells++;
            facts.filled += *cell != '\0';
            facts.names_ids |= name_is_in(normalise_name(run, cell), ID_NAMES);
            facts.names_files |= name_is_in(normalise_name(run, cell), PATH_NAMES);
            facts.has_file |= name_is_audio_file(cell);
        }
    }
    csv_rows_free(&rows);
    return facts;
}

static const char *next_line(const char *text) {
    text += strcspn(text, "\n");
    return text + (*text != '\0');
}

/* The header is the line above the first audio file that names a column of paths; of several,
 * the one with the most cells. Failing that, it is the last line as wide as that file's, or in a
 * table without audio files the first that names a column of ids. */
static header_place find_header(conversion *run, const char *text, char delimiter) {
    header_place named = {0}, previous = {0}, of_ids = {0};
    for (int64_t line = 1; *text && line <= MOST_TITLE_LINES; line++) {
        line_facts facts = examine(run, text, delimiter);
        header_place here = {text, line, delimiter, facts.filled};
        if (facts.has_file && !named.text && facts.filled > 1 &&
            previous.score >= facts.filled - 1 && previous.score > 1)
            return previous;
        if (facts.has_file)
            return named;
        if (facts.names_ids && facts.filled > 1 && !of_ids.text)
            of_ids = here;
        if (facts.names_files && MOST_FIELDS + facts.filled > named.score) {
            named = here;
            named.score += MOST_FIELDS;
        }
        if (facts.filled > 0)
            previous = here;
        text = next_line(text);
    }
    return named.text ? named : of_ids;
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

static collate_status name_columns(conversion *run, layout *table, char *const *cells,
                                   int64_t count, collate_error *error) {
    if (count > MOST_FIELDS)
        return FAIL(error, COLLATE_ERROR_DATA, "it has more than %d columns, which is the limit",
                    MOST_FIELDS);
    table->count = count;
    table->names = arena_zeros(&run->arena, (size_t)count * sizeof(char *));
    for (int64_t i = 0; i < count; i++) {
        const char *name = normalise_name(run, cells[i]);
        table->names[i] = *name ? name : arena_format(&run->arena, "column_%" PRId64, i + 1);
        for (int64_t j = 0; j < i; j++)
            if (strcmp(table->names[i], table->names[j]) == 0)
                return FAIL(error, COLLATE_ERROR_DATA, "two columns are called \"%s\"", name);
    }
    return COLLATE_OK;
}

static bool names_a_file(conversion *run, const layout *table, const csv_rows *rows,
                         int64_t column) {
    int64_t count = BUFFER_COUNT(rows->rows, csv_row);
    arena scratch = {0};
    bool is_found = false;
    for (int64_t i = table->first_row; i < count && !is_found;
         i += size_ceil_div(count, SAMPLED_ROWS)) {
        const char *id = cell_at(rows, &BUFFER_ITEMS(rows->rows, csv_row)[i], column);
        is_found = finder_locate(run, &scratch, (listed_path){id, .list = table->path}, count);
    }
    arena_free(&scratch);
    return is_found;
}

/* The column whose first cell is such a file; of several, the `named` one or else the first. */
static int64_t find_files(const layout *table, const csv_rows *rows, int64_t named,
                          bool (*is_wanted)(const char *path)) {
    const csv_row *first = &BUFFER_ITEMS(rows->rows, csv_row)[table->first_row];
    if (is_wanted(cell_at(rows, first, named)))
        return named;
    for (int64_t i = 0; i < table->count; i++)
        if (is_wanted(cell_at(rows, first, i)))
            return i;
    return NO_COLUMN;
}

/* The audio is in the column that holds audio files, or is named so, or else has ids of files. */
static collate_status find_audio_column(conversion *run, layout *table, const csv_rows *rows,
                                        collate_error *error) {
    const csv_row *first = &BUFFER_ITEMS(rows->rows, csv_row)[table->first_row];
    table->key = find_column(table, KEY_NAMES);
    int64_t named = find_column(table, PATH_NAMES);
    table->file = find_files(table, rows, named, name_is_only_audio);
    if (table->file == NO_COLUMN)
        table->file = find_files(table, rows, named, name_is_audio_file);
    if (table->file == NO_COLUMN)
        table->file = named;
    if (table->file != NO_COLUMN)
        return COLLATE_OK;
    table->has_ids = true;
    int64_t candidates[] = {find_column(table, FILE_ID_NAMES), table->key};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        table->file = candidates[i];
        if (table->file != NO_COLUMN && names_a_file(run, table, rows, table->file))
            return COLLATE_OK;
    }
    int64_t tried = candidates[candidates[0] == NO_COLUMN];
    if (tried == NO_COLUMN)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "no column holds audio files. In --columns, call the one with paths \"path\", "
                    "or the one with ids \"key\"");
    return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                "no column holds audio files, and no file is named after a \"%s\" such as "
                "\"%.200s\". Give their folder as --root FOLDER, or call the column that names "
                "them \"path\" in --columns",
                table->names[tried], cell_at(rows, first, tried));
}

static void read_row(conversion *run, const layout *table, const csv_rows *rows,
                     const csv_row *row) {
    item *added = item_add(run, table->path, row->line);
    added->from_manifest = true;
    const char *name = cell_at(rows, row, table->file);
    audio_source source = {.path = {.text = name, .list = table->path},
                           .column = table->names[table->file]};
    if (*cell_at(rows, row, table->key))
        added->key = cell_at(rows, row, table->key);
    if (!*name) {
        item_reject(run, added, "its \"%s\" is empty", table->names[table->file]);
        return;
    }
    if (table->folder && *name != '/')
        source.path.text = path_inside(&run->arena, table->folder, name);
    bool is_named = added->key != NULL;
    item_name_after_file(run, added, name, &source);
    if (table->has_ids && !is_named) /* whose dots start no extension */
        added->key = name_of_file(name);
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

/* `header` is NULL if there is none. Files that were joined repeat it. */
static collate_status read_rows(conversion *run, layout *table, const csv_rows *rows,
                                const csv_row *header, collate_error *error) {
    int64_t count = BUFFER_COUNT(rows->rows, csv_row), first = items_count(run);
    if (count <= table->first_row)
        return FAIL(error, COLLATE_ERROR_DATA, "it has a header but no rows");
    TRY(find_audio_column(run, table, rows, error));
    const char *title = header ? cell_at(rows, header, table->file) : "";
    const csv_row *all = BUFFER_ITEMS(rows->rows, csv_row);
    for (int64_t i = table->first_row; i < count; i++)
        if (!*title || strcmp(cell_at(rows, &all[i], table->file), title) != 0)
            read_row(run, table, rows, &all[i]);
    return manifest_settle(run, table->path, first, error);
}

static collate_status read_under_header(conversion *run, layout *table, const csv_rows *rows,
                                        collate_error *error) {
    const csv_row *header = BUFFER_ITEMS(rows->rows, csv_row);
    int64_t count = header->cell_count;
    while (!*cell_at(rows, header, count - 1))
        count--;
    collate_status status = name_columns(run, table, csv_rows_cells(rows, header), count, error);
    if (status != COLLATE_OK) {
        error_prefix(error, "line %" PRId64, header->line);
        return status;
    }
    table->first_row = 1;
    return read_rows(run, table, rows, header, error);
}

/* ---- Tables whose columns are named by --columns ---- */

static bool ends_first_word(const char *text, char delimiter) {
    text += strspn(text, BLANKS "\n");
    return text[strcspn(text, DELIMITERS " \n")] == delimiter;
}

/* The one that gives most lines `count` cells, or 0 if none does. Commas come last, since text has
 * its own. */
static char delimiter_for(conversion *run, const char *text, int64_t count) {
    char best = 0;
    int most = 0;
    for (const char *delimiter = "\t|;,"; *delimiter && count > 1; delimiter++) {
        int fitting = 0, lines = 0;
        for (const char *line = text; *line && lines < SAMPLED_ROWS; line = next_line(line)) {
            line_facts facts = examine(run, line, *delimiter);
            lines += facts.filled > 0;
            fitting += facts.filled > 0 && facts.filled <= count && facts.cells >= count;
        }
        if (fitting > most && 2 * fitting + ends_first_word(text, *delimiter) > lines) {
            best = *delimiter;
            most = fitting;
        }
    }
    return best;
}

static bool is_header(conversion *run, const layout *table, const csv_rows *rows,
                      const csv_row *row) {
    bool has_file = false, has_file_below = false, has_name = false;
    bool is_last = row + 1 == BUFFER_ITEMS(rows->rows, csv_row) + BUFFER_COUNT(rows->rows, csv_row);
    for (int64_t i = 0; i < table->count; i++) {
        const char *cell = cell_at(rows, row, i), *name = normalise_name(run, cell);
        has_file |= name_is_audio_file(cell);
        has_file_below |= !is_last && name_is_audio_file(cell_at(rows, row + 1, i)) && *cell &&
                          !strpbrk(cell, "./0123456789");
        has_name |= name_is_in(table->names[i], PATH_NAMES " " ID_NAMES) &&
                    name_is_in(name, PATH_NAMES " " ID_NAMES " name");
    }
    return !has_file && (has_file_below || has_name);
}

static collate_status read_named_rows(conversion *run, layout *table, const csv_rows *rows,
                                      collate_error *error) {
    const csv_row *top = BUFFER_ITEMS(rows->rows, csv_row), *header = NULL;
    if (!top)
        return FAIL(error, COLLATE_ERROR_DATA, "the file is empty");
    const char *cell = cell_at(rows, top, 0);
    if (top->cell_count == 1 && table->count > 1 && !name_is_audio_file(cell) &&
        (*cell == '/' || path_is_folder(path_beside(&run->arena, table->path, cell)))) {
        table->folder = cell; /* as fairseq writes its lists */
        table->first_row = 1;
    } else if (is_header(run, table, rows, top)) {
        note(run, "%s: line %" PRId64 " is a header, and --columns takes its place", table->path,
             top->line);
        header = top;
        table->first_row = 1;
    }
    return read_rows(run, table, rows, header, error);
}

/* Blanks part the cells only where nothing else does. */
static collate_status check_no_delimiter(conversion *run, const char *text, int64_t count,
                                         collate_error *error) {
    text += strspn(text, BLANKS "\n");
    for (const char *delimiter = DELIMITERS; *delimiter && count > 1; delimiter++) {
        int64_t cells = examine(run, text, *delimiter).cells;
        if (ends_first_word(text, *delimiter) && (*delimiter != '\t' || cells > count))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "--columns has %" PRId64 " names, but the first row has %" PRId64 " cells",
                        count, cells);
    }
    return COLLATE_OK;
}

static collate_status read_named(conversion *run, const char *path, char *text, char *const *names,
                                 int64_t count, collate_error *error) {
    char delimiter = delimiter_for(run, text, count);
    layout table = {.path = path, .form = delimiter == ';' ? FORM_EURO_CELL : FORM_CELL};
    TRY(name_columns(run, &table, names, count, error));
    csv_rows rows = {.memory = &run->arena};
    collate_status status = delimiter
                                ? csv_rows_parse(&rows, text, strlen(text), 1, delimiter, error)
                                : check_no_delimiter(run, text, count, error);
    if (status == COLLATE_OK && !delimiter)
        csv_rows_split_words(&rows, text, count);
    if (status == COLLATE_OK)
        status = read_named_rows(run, &table, &rows, error);
    csv_rows_free(&rows);
    return status;
}

static bool is_comment(const char *line) {
    return strncmp(line, "# ", 2) == 0 || strncmp(line, ";;", 2) == 0;
}

/* They become blank lines, so that the rows keep their numbers. */
static void erase_comments(conversion *run, const char *path, char *text) {
    while (is_comment(text += strspn(text, BLANKS "\n"))) {
        note(run, "%s: the comments at its top are passed over", path);
        memset(text, ' ', strcspn(text, "\n"));
    }
}

static collate_status read_with_columns(conversion *run, const char *path, char *text,
                                        collate_error *error) {
    const setting_list *given = &run->request.columns;
    char **names = arena_zeros(&run->arena, given->count * sizeof *names);
    for (size_t i = 0; i < given->count; i++)
        names[i] = given->items[i].field;
    erase_comments(run, path, text);
    return read_named(run, path, text, names, (int64_t)given->count, error);
}

/* ---- Telling tables from other text ---- */

static char *first_line(conversion *run, const char *text) {
    text += strspn(text, BLANKS "\n");
    return line_trim(arena_text(&run->arena, text, strcspn(text, "\n")));
}

/* A line with blanks or delimiters could also be a key and a path. */
static bool is_list_of_paths(conversion *run, const char *path, const char *text) {
    const char *line = first_line(run, text);
    return name_is_audio_file(line) &&
           (!strpbrk(line, DELIMITERS " ") ||
            finder_locate(run, &run->arena, (listed_path){line, .list = path}, 0));
}

static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    bool is_scp = name_is_in(name_extension(path), "scp");
    if (run->request.columns.count > 0 && !is_scp)
        return read_with_columns(run, path, text, error);
    if (is_list_of_paths(run, path, text))
        return read_named(run, path, text, (char *[]){"path"}, 1, error);
    header_place header = {0};
    for (const char *delimiter = DELIMITERS; *delimiter && !is_scp; delimiter++) {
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
        status = read_under_header(run, &table, &rows, error);
    csv_rows_free(&rows);
    return status;
}

const input_format table_format = {.read_text = read_text};

/* Text that no format takes gets the flag that would make it a table, ready to be edited. */
static collate_status refuse_without_header(conversion *run, const char *path, char *text,
                                            collate_error *error) {
    enum { MOST_SUGGESTED = 32 };
    erase_comments(run, path, text);
    const char *line = first_line(run, text), *delimiter = "\t|;,";
    if (*line == '/' && !strpbrk(line, DELIMITERS))
        line = first_line(run, next_line(text + strspn(text, BLANKS "\n")));
    while (*delimiter && !strchr(line, *delimiter))
        delimiter++;
    csv_rows rows = {.memory = &run->arena};
    if (*delimiter)
        (void)!csv_rows_parse(&rows, line, strlen(line), 1, *delimiter, NULL);
    int64_t count = size_min(BUFFER_COUNT(rows.cells, char *), MOST_SUGGESTED), file = 0;
    char **cells = BUFFER_ITEMS(rows.cells, char *);
    while (file < count && !name_is_audio_file(cells[file]))
        file++;
    const char *names = file == count ? "key" : "column_1";
    if (file == 0)
        names = "path";
    for (int64_t i = 1; i < count; i++)
        names = i == file ? arena_format(&run->arena, "%s,path", names)
                          : arena_format(&run->arena, "%s,column_%" PRId64, names, i + 1);
    csv_rows_free(&rows);
    if (count < 2 || (file == count && *delimiter == ',' && !ends_first_word(line, ',')))
        return COLLATE_END; /* blanks may part the cells */
    return FAIL(error, COLLATE_ERROR_DATA,
                "a table needs a header with a column such as \"path\", or names for its columns: "
                "--columns=%s. Call a transcript \"text\", and a class \"label\"",
                names);
}

const input_format headerless_table_format = {.read_text = refuse_without_header};
