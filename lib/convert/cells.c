/* The types of a text file's cells, one column at a time. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "convert/classes.h"
#include "convert/names.h"
#include "convert/survey.h"
#include "convert/text_file.h"

#define DIGITS "0123456789"
#define SEQUENCE_SEPARATORS " \t,[]()"
#define BLANK_WORDS "na n/a #n/a nan null none -"
#define LIST_WORDS LABEL_NAMES " classes categories targets tags ids"
#define LARGEST_EXACT 9007199254740992.0

/* The ways to write a number, as bits. */
enum { POINT_DECIMAL = 1, COMMA_DECIMAL = 2, EITHER_DECIMAL = 3 };

static bool is_cell(const field *value) {
    return value->form == FORM_CELL || value->form == FORM_EURO_CELL;
}

static bool is_blank(const char *text) {
    return !*text || name_is_in(text, BLANK_WORDS);
}

/* The bytes of a mark between groups of thousands at `text`, or 0. */
static size_t group_mark(const char *text, int style) {
    static const char *const marks[] = {" ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", NULL};
    size_t size = *text == (style == POINT_DECIMAL ? ',' : '.');
    for (const char *const *mark = marks; *mark && !size; mark++)
        size = strncmp(text, *mark, strlen(*mark)) == 0 ? strlen(*mark) : 0;
    return size && strspn(text + size, DIGITS) == 3 ? size : 0;
}

/* pandas writes "inf" for the ratio to a silent noise, and the column is still numbers. */
static bool to_number(const char *plain, double *value) {
    if (!name_is_in(plain, "inf -inf infinity -infinity"))
        return line_to_number(plain, value);
    *value = *plain == '-' ? -INFINITY : INFINITY;
    return true;
}

/* Writes the number as C does. False if it is not one in that style. */
static bool make_plain(const char *text, int style, char plain[static 64]) {
    if (strlen(text) >= 64)
        return false;
    char *into = plain;
    size_t sign = strncmp(text, "\xe2\x88\x92", 3) == 0 ? 3 : *text == '-' || *text == '+';
    if (sign && *text != '+')
        *into++ = '-';
    text += sign;
    size_t digits = strspn(text, DIGITS), mark;
    bool may_group = digits >= 1 && digits <= 3 && *text != '0';
    into = mempcpy(into, text, digits);
    for (text += digits; may_group && (mark = group_mark(text, style)); text += mark + 3)
        into = mempcpy(into, text + mark, 3);
    if (*text == (style == POINT_DECIMAL ? '.' : ',')) {
        *into++ = '.';
        text++;
    }
    memcpy(into, text, strlen(text) + 1);
    double value;
    return !strpbrk(text, ".,") && to_number(plain, &value);
}

static int styles_of(const char *text) {
    char plain[64];
    return (make_plain(text, POINT_DECIMAL, plain) ? POINT_DECIMAL : 0) |
           (make_plain(text, COMMA_DECIMAL, plain) ? COMMA_DECIMAL : 0);
}

/* Counts the integers of "3 14 7" or "[3, 14, 7]", and stores them unless `into` is NULL.
 * -1 if the text is anything else. */
static int64_t parse_sequence(const char *text, int64_t *into) {
    int64_t count = 0;
    while (*(text += strspn(text, SEQUENCE_SEPARATORS))) {
        char word[24];
        size_t size = strcspn(text, SEQUENCE_SEPARATORS);
        int64_t value;
        if (size >= sizeof word)
            return -1;
        *(char *)mempcpy(word, text, size) = '\0';
        if (!text_to_integer(word, &value))
            return -1;
        if (into)
            into[count] = value;
        count++;
        text += size;
    }
    return count;
}

typedef struct {
    int64_t filled, numbers, sequences;
    int styles;       /* that fit every number */
    bool any_list;    /* a cell that can only be a sequence */
    bool any_spaced;  /* a sequence that could also be a number with its thousands apart */
    bool any_code;    /* digits that no number would keep: 007, or too many */
    bool any_bare;    /* a number with no point or comma */
    bool any_not_ids; /* a number that two ids would not look like: -1,5 or 3,05 */
    bool has_semicolons;
    const column_entry *with_comma, *with_point, *odd_one;
} cell_tally;

static cell_tally tally_cells(const column *cells) {
    cell_tally tally = {.styles = EITHER_DECIMAL};
    FOR_EACH_ENTRY (each, cells) {
        const char *text = each->field->data;
        if (!is_cell(each->field) || is_blank(text))
            continue;
        int styles = styles_of(text);
        int64_t length = parse_sequence(text, NULL), integer;
        tally.filled++;
        tally.numbers += styles != 0;
        tally.sequences += length >= 0;
        tally.styles &= styles ? styles : tally.styles;
        tally.any_list |= length >= 0 && !styles;
        tally.any_spaced |= length > 1 && strpbrk(text, BLANKS);
        tally.any_code |= (text[0] == '0' && isdigit((unsigned char)text[1])) ||
                          (!text[strspn(text, DIGITS)] && !text_to_integer(text, &integer));
        tally.has_semicolons |= each->field->form == FORM_EURO_CELL;
        const char *comma = strchr(text, ','), *point = strchr(text, '.');
        tally.any_bare |= styles && !comma && !point;
        tally.any_not_ids |=
            styles && (text[strspn(text, DIGITS ",")] ||
                       (comma && comma[1] == '0' && isdigit((unsigned char)comma[2])));
        if (styles && comma && !tally.with_comma)
            tally.with_comma = each;
        if (styles && point && !tally.with_point)
            tally.with_point = each;
        if (!styles && !tally.odd_one)
            tally.odd_one = each;
    }
    return tally;
}

static void reject_cell(conversion *run, const column_entry *entry, const char *expected) {
    item_reject(run, entry->item, "its %s is \"%.80s\", and not %s", entry->field->name,
                (const char *)entry->field->data, expected);
    entry->field->form = FORM_ABSENT;
}

static void make_text(const column *cells, bool empty_is_absent) {
    FOR_EACH_ENTRY (each, cells) {
        if (is_cell(each->field))
            each->field->form =
                empty_is_absent && !*(const char *)each->field->data ? FORM_ABSENT : FORM_TYPED;
    }
}

static void make_sequences(conversion *run, const column *cells) {
    FOR_EACH_ENTRY (each, cells) {
        if (!is_cell(each->field))
            continue;
        const char *text = each->field->data;
        int64_t length = parse_sequence(text, NULL);
        if (length < 0) {
            reject_cell(run, each, "a sequence of integers like the others");
            continue;
        }
        int64_t *values = arena_zeros(&run->arena, (size_t)length * sizeof *values);
        parse_sequence(text, values);
        field_replace(each->field, field_of_array(run, COLLATE_INT64, 1, &length, values));
    }
}

static void make_numbers(conversion *run, const column *cells, int style, bool is_label) {
    bool all_whole = is_label; /* pandas writes 3.0 in a column that once had a gap */
    FOR_EACH_ENTRY (each, cells) {
        char plain[64];
        double real;
        if (is_cell(each->field) && make_plain(each->field->data, style, plain))
            all_whole &=
                to_number(plain, &real) && real == rint(real) && fabs(real) < LARGEST_EXACT;
    }
    FOR_EACH_ENTRY (each, cells) {
        char plain[64];
        int64_t integer;
        double real;
        if (!is_cell(each->field))
            continue;
        if (is_blank(each->field->data))
            each->field->form = FORM_ABSENT;
        else if (!make_plain(each->field->data, style, plain) || !to_number(plain, &real))
            reject_cell(run, each, "a number like the others");
        else if (strcmp(cells->name, "weight") != 0 && text_to_integer(plain, &integer))
            field_replace(each->field, field_of_integer(run, integer));
        else
            field_replace(each->field, all_whole ? field_of_integer(run, (int64_t)real)
                                                 : field_of_real(run, real));
    }
}

/* Whether the name is that of a label, or ends like "class_ids". */
static bool may_hold_ids(const char *name) {
    const char *last = name + strlen(name);
    while (last > name && !strchr("._", last[-1]))
        last--;
    return name_is_in(last, LIST_WORDS);
}

void cells_find_marks(const conversion *run, const column *cells, int *marks) {
    if (name_is_in(cells->name, TRANSCRIPT_NAMES) || may_hold_ids(cells->name) ||
        classes_are_several(run, cells->name))
        return;
    int found = 0;
    FOR_EACH_ENTRY (each, cells) {
        const char *text = each->field->data;
        if (!is_cell(each->field) || !strpbrk(text, ".,"))
            continue;
        int styles = styles_of(text);
        if (!styles)
            return;
        found |= styles == EITHER_DECIMAL ? 0 : styles;
    }
    *marks |= found;
}

/* For a column that fits both styles: the one that the rest of the input shows, or 0. */
static int choose_style(const cell_tally *tally, int marks, bool is_weight) {
    if (tally->with_comma && tally->with_point)
        return 0;
    if (tally->with_comma)
        return is_weight || (tally->has_semicolons && !(marks & POINT_DECIMAL)) ? COMMA_DECIMAL : 0;
    if (!tally->with_point || is_weight || marks == POINT_DECIMAL)
        return POINT_DECIMAL;
    /* What writes three decimals in 1.200 writes them in 2.000 too. */
    if (tally->any_bare)
        return marks == COMMA_DECIMAL ? COMMA_DECIMAL : 0;
    return marks || tally->has_semicolons ? 0 : POINT_DECIMAL;
}

/* `styles` are those that fit, and none does in a column that has both 1.5 and 2,5. */
static const char *describe_doubt(conversion *run, const column *cells, const char *cell,
                                  int styles, bool may_be_ids) {
    const char *doubt = "marks decimals, and so does the point of other numbers";
    const char *remedy = "Write them all alike";
    if (styles == EITHER_DECIMAL) {
        doubt = "may mark decimals or thousands";
        remedy = "Give --decimal-mark=point or --decimal-mark=comma";
    } else if (styles) {
        doubt = styles == COMMA_DECIMAL ? "may mark decimals" : "may mark thousands";
        remedy =
            styles == COMMA_DECIMAL ? "Give --decimal-mark=comma" : "Give --decimal-mark=point";
    }
    return arena_format(&run->arena, "in \"%s\", the %s of %s %s%s. %s%s%s", cells->name,
                        strchr(cell, ',') ? "comma" : "point", cell, doubt,
                        may_be_ids ? ", or stand between class ids" : "", remedy,
                        may_be_ids ? " for a number, or for ids --multi-label=" : "",
                        may_be_ids ? cells->name : "");
}

static collate_status settle_numbers(conversion *run, const column *cells, const cell_tally *tally,
                                     int marks, bool is_label, collate_error *error) {
    int64_t asked = run->request.decimal_mark;
    bool is_weight = strcmp(cells->name, "weight") == 0;
    bool may_be_ids = tally->with_comma && !tally->any_not_ids && may_hold_ids(cells->name) &&
                      !(asked == DECIMAL_COMMA && tally->styles & COMMA_DECIMAL) &&
                      !(asked == DECIMAL_POINT && tally->styles & POINT_DECIMAL);
    int style = may_be_ids ? 0 : tally->styles;
    if (style == EITHER_DECIMAL && asked != UNSET)
        style = asked == DECIMAL_COMMA ? COMMA_DECIMAL : POINT_DECIMAL;
    else if (style == EITHER_DECIMAL)
        style = choose_style(tally, marks, is_weight);
    const column_entry *example = tally->with_comma ? tally->with_comma : tally->with_point;
    if (style == COMMA_DECIMAL && asked == UNSET && !is_weight && tally->with_comma &&
        !tally->any_not_ids && !tally->has_semicolons)
        note(run, "in \"%s\", the comma of %s marks decimals. For class ids, give --multi-label=%s",
             cells->name, (const char *)example->field->data, cells->name);
    if (style || !example) {
        make_numbers(run, cells, style ? style : POINT_DECIMAL, is_label);
        return COLLATE_OK;
    }
    const char *doubt = describe_doubt(run, cells, example->field->data, tally->styles, may_be_ids);
    if (is_label || is_weight) {
        error_set(error, COLLATE_ERROR_DATA, "%s", doubt);
        item_locate(example->item, example->item->key, error);
        return COLLATE_ERROR_DATA;
    }
    note(run, "%s: line %" PRId64 ": %s. The column stays text", example->item->file,
         example->item->line, doubt);
    make_text(cells, true);
    return COLLATE_OK;
}

/* With --classes, digits may be names too. They are ids only if no cell is one of the names. */
static bool names_a_class(const conversion *run, const column *cells) {
    const class_list *classes = conversion_find_classes(run, cells->name);
    FOR_EACH_ENTRY (each, cells) {
        if (classes && is_cell(each->field) &&
            string_set_find(&classes->names, each->field->data) >= 0)
            return true;
    }
    return false;
}

static void keep_as_text(conversion *run, const column *cells, const cell_tally *tally) {
    if (tally->odd_one && 2 * tally->numbers > tally->filled)
        note(run, "%s: line %" PRId64 ": \"%.80s\" is not a number, so all of \"%s\" is text",
             tally->odd_one->item->file, tally->odd_one->item->line,
             (const char *)tally->odd_one->field->data, cells->name);
    make_text(cells, true);
}

/* A record may have none of the classes, so an empty cell is an empty list. */
static void make_lists(const column *cells) {
    FOR_EACH_ENTRY (each, cells) {
        if (each->field->form == FORM_ABSENT)
            field_replace(each->field, (field){.dtype = COLLATE_TEXT, .data = ""});
    }
    make_text(cells, false);
}

collate_status cells_settle(conversion *run, const column *cells, int marks, collate_error *error) {
    const request *asked = &run->request;
    bool is_label = run->label_field && strcmp(cells->name, run->label_field) == 0;
    if (classes_are_several(run, cells->name)) {
        make_lists(cells);
        return COLLATE_OK;
    }
    if (name_is_in(cells->name, TRANSCRIPT_NAMES) ||
        (is_label && (asked->tokens || names_a_class(run, cells)))) {
        make_text(cells, true);
        return COLLATE_OK;
    }
    cell_tally tally = tally_cells(cells);
    bool is_ctc_label = is_label && (asked->ctc_filter || asked->weights);
    /* A few words among a label's integers are mistakes, not the names of further classes. */
    int64_t few = size_min(tally.filled / 10, size_max(tally.filled / 100, 1));
    int64_t enough = tally.filled - (is_label ? few : 0);
    bool may_be_sequences = tally.any_list || (is_label && tally.any_spaced);
    bool is_sequence =
        may_be_sequences && tally.sequences >= (is_label ? tally.filled / 2 + 1 : enough);
    if (is_ctc_label || is_sequence)
        make_sequences(run, cells);
    else if (strcmp(cells->name, "weight") == 0 &&
             (asked->weights || tally.numbers == tally.filled))
        return settle_numbers(run, cells, &tally, marks, false, error);
    else if (tally.filled > 0 && tally.numbers >= enough && (is_label || !tally.any_code))
        return settle_numbers(run, cells, &tally, marks, is_label, error);
    else
        keep_as_text(run, cells, &tally);
    return COLLATE_OK;
}
