/* The types of a text file's cells, one column at a time. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "convert/names.h"
#include "convert/survey.h"
#include "convert/text_file.h"

#define DIGITS "0123456789"
#define SEQUENCE_SEPARATORS " \t,[]()"
#define BLANK_WORDS "na n/a #n/a nan null none -"
#define LARGEST_EXACT 9007199254740992.0

/* The ways to write a number, as bits. */
enum { POINT_DECIMAL = 1, COMMA_DECIMAL = 2 };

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
    return !strpbrk(text, ".,") && line_to_number(plain, &value);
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
    int styles;      /* that fit every number */
    bool any_list;   /* a cell that can only be a sequence */
    bool any_spaced; /* a sequence that could also be a number with its thousands apart */
    bool any_code;   /* digits that no number would keep: 007, or too many */
    bool comma_is_decimal;
    const column_entry *with_comma, *odd_one;
} cell_tally;

static cell_tally tally_cells(const column *cells) {
    cell_tally tally = {.styles = POINT_DECIMAL | COMMA_DECIMAL};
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
        tally.comma_is_decimal |= each->field->form == FORM_EURO_CELL;
        if (styles && strchr(text, ',') && !tally.with_comma)
            tally.with_comma = each;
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
                line_to_number(plain, &real) && real == rint(real) && fabs(real) < LARGEST_EXACT;
    }
    FOR_EACH_ENTRY (each, cells) {
        char plain[64];
        int64_t integer;
        double real;
        if (!is_cell(each->field))
            continue;
        if (is_blank(each->field->data))
            each->field->form = FORM_ABSENT;
        else if (!make_plain(each->field->data, style, plain) || !line_to_number(plain, &real))
            reject_cell(run, each, "a number like the others");
        else if (strcmp(cells->name, "weight") != 0 && text_to_integer(plain, &integer))
            field_replace(each->field, field_of_integer(run, integer));
        else
            field_replace(each->field, all_whole ? field_of_integer(run, (int64_t)real)
                                                 : field_of_real(run, real));
    }
}

static void settle_numbers(conversion *run, const column *cells, const cell_tally *tally,
                           bool is_label) {
    bool is_weight = strcmp(cells->name, "weight") == 0;
    int style = tally->styles;
    if (style == (POINT_DECIMAL | COMMA_DECIMAL) && !tally->with_comma)
        style = POINT_DECIMAL;
    else if (style == (POINT_DECIMAL | COMMA_DECIMAL) && (tally->comma_is_decimal || is_weight))
        style = COMMA_DECIMAL;
    if (style == POINT_DECIMAL || style == COMMA_DECIMAL) {
        make_numbers(run, cells, style, is_label);
        return;
    }
    const column_entry *example = tally->with_comma ? tally->with_comma : cells->entries;
    const char *doubt = arena_format(
        &run->arena, "in \"%s\", the comma of %s may mark decimals or thousands", cells->name,
        tally->with_comma ? (const char *)example->field->data : "a number");
    if (is_label || is_weight) {
        FOR_EACH_ENTRY (each, cells)
            item_reject(run, each->item, "%s. Write decimals with a point, and no thousands",
                        doubt);
    } else {
        note(run, "%s: line %" PRId64 ": %s, so the column stays text", example->item->file,
             example->item->line, doubt);
    }
    make_text(cells, true);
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

void cells_settle(conversion *run, const column *cells) {
    const request *asked = &run->request;
    bool is_label = run->label_field && strcmp(cells->name, run->label_field) == 0;
    if (name_is_in(cells->name, TRANSCRIPT_NAMES) ||
        (is_label && (asked->tokens || names_a_class(run, cells)))) {
        make_text(cells, true);
        return;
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
        settle_numbers(run, cells, &tally, false);
    else if (tally.filled > 0 && tally.numbers >= enough && (is_label || !tally.any_code))
        settle_numbers(run, cells, &tally, is_label);
    else
        keep_as_text(run, cells, &tally);
}
