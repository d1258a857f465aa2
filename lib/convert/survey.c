#include "convert/survey.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "convert/classes.h"
#include "convert/keyed_list.h"
#include "convert/names.h"
#include "convert/roles.h"
#include "convert/tokens.h"

typedef struct {
    string_set names;
    buffer columns; /* buffer of column_entry, by a name's number */
} field_table;

static collate_status add_entry(conversion *run, field_table *table, column_entry entry,
                                collate_error *error) {
    int64_t number;
    TRY(string_set_add(&table->names, entry.field->name, &number, error));
    if (number >= MOST_FIELDS)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: the records have more than %d different fields, which is the limit",
                    entry.item->file, MOST_FIELDS);
    if (number == BUFFER_COUNT(table->columns, buffer))
        TRY(buffer_append(&table->columns, &(buffer){.spool = run->spool}, sizeof(buffer), error));
    buffer *entries = &BUFFER_ITEMS(table->columns, buffer)[number];
    int64_t count = BUFFER_COUNT(*entries, column_entry);
    if (count == 0 || BUFFER_ITEMS(*entries, column_entry)[count - 1].item != entry.item)
        return buffer_append(entries, &entry, sizeof entry, error);
    item_reject(run, entry.item, "it has two fields called \"%s\"", entry.field->name);
    return COLLATE_OK;
}

static collate_status gather_fields(conversion *run, field_table *table, collate_error *error) {
    FOR_EACH_ITEM (each, run) {
        for (field *value = each->fields; value && !each->problem; value = value->next)
            TRY(add_entry(run, table, (column_entry){each, value}, error));
    }
    return COLLATE_OK;
}

static column column_at(conversion *run, const field_table *table, int64_t number) {
    buffer entries = BUFFER_ITEMS(table->columns, buffer)[number];
    return (column){arena_format(&run->arena, "%s", string_set_at(&table->names, number)),
                    BUFFER_ITEMS(entries, column_entry), BUFFER_COUNT(entries, column_entry)};
}

/* The field whose name comes first in the list; one with no name if there is none. */
static column find_column(conversion *run, const field_table *table, const char *list) {
    int64_t best = -1;
    int best_rank = INT32_MAX;
    for (int64_t i = 0; i < table->names.count; i++) {
        int rank = name_rank(string_set_at(&table->names, i), list);
        if (rank >= 0 && rank < best_rank) {
            best = i;
            best_rank = rank;
        }
    }
    return best < 0 ? (column){0} : column_at(run, table, best);
}

static void drop_absent(column *values) {
    int64_t kept = 0;
    FOR_EACH_ENTRY (each, values) {
        if (each->field->form == FORM_ABSENT)
            item_remove(each->item, each->field);
        else
            values->entries[kept++] = *each;
    }
    values->count = kept;
}

static bool is_target(const conversion *run, const char *name) {
    return (run->label_field && strcmp(name, run->label_field) == 0) ||
           (run->transcript_field && strcmp(name, run->transcript_field) == 0) ||
           conversion_find_classes(run, name);
}

/* Notes about a clip may have gaps. What a model learns from may not. */
static void fill_gap(conversion *run, item *lacking, const column *values, bool is_rare) {
    const field *model = values->entries->field;
    bool is_optional = model->ndim == 0 && !is_target(run, values->name);
    if (is_optional && model->dtype == COLLATE_TEXT) {
        item_add_text(run, lacking, values->name, "");
        note(run, "\"%s\" is empty text in the records that lack it", values->name);
    } else if (is_optional && (lacking->from_manifest || is_rare) &&
               strcmp(values->name, "weight") != 0) {
        item_add_field(run, lacking, values->name, field_of_real(run, (double)NAN));
        note(run, "\"%s\" is NaN in the records that lack it", values->name);
    } else {
        item_reject(run, lacking, "field \"%s\" is missing, and other records have it",
                    values->name);
    }
}

static void settle_gaps(conversion *run, const column *values) {
    int64_t candidates = 0;
    FOR_EACH_ITEM (each, run)
        candidates += !each->problem;
    bool is_rare = 2 * values->count < candidates;
    if (is_rare && values->entries->field->ndim > 0 && !is_target(run, values->name)) {
        FOR_EACH_ENTRY (each, values)
            item_reject(run, each->item, "it has the field \"%s\", which most records lack",
                        values->name);
        return;
    }
    const column_entry *next = values->entries; /* they are in the items' order */
    FOR_EACH_ITEM (each, run) {
        if (next < values->entries + values->count && next->item == each)
            next++;
        else if (!each->problem)
            fill_gap(run, each, values, is_rare);
    }
}

static collate_status settle_column(conversion *run, column values, int marks,
                                    collate_error *error) {
    TRY(cells_settle(run, &values, marks, error));
    drop_absent(&values);
    if (values.count == 0) {
        note(run, "\"%s\" has no value in any record, and is left out", values.name);
        classes_drop(run, values.name);
        return COLLATE_OK;
    }
    /* A few words among ids are bad records, but the lists of one field may take any form. */
    bool are_lists = classes_are_several(run, values.name);
    if (!are_lists)
        TRY(shapes_settle(run, &values, error));
    TRY(labels_settle(run, &values, error));
    TRY(roles_check(run, &values, error));
    settle_gaps(run, &values);
    return COLLATE_OK;
}

/* The ids take the name "label". A label of text is the transcript if there is no other. */
static collate_status prepare_tokens(conversion *run, const field_table *table,
                                     collate_error *error) {
    const char *path = run->request.tokens;
    column labels = find_column(run, table, "label");
    if (!run->transcript_field && !labels.name)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "--tokens was given, but the input has no transcripts (a field called one of: "
                    "%s label)",
                    TRANSCRIPT_NAMES);
    const char *new_name = run->transcript_field ? "original_label" : "text";
    if (labels.name) {
        note(run, "the input's \"%s\" is stored as \"%s\"", labels.name, new_name);
        FOR_EACH_ENTRY (each, &labels)
            each->field->name = new_name;
    }
    if (!run->transcript_field)
        run->transcript_field = new_name;
    run->label_field = "label";
    char *text;
    TRY(text_file_read(run, path, &text, error));
    collate_status status = tokens_parse(run, text, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}

static collate_status check_named_fields(const conversion *run, const field_table *table,
                                         collate_error *error) {
    const axis_rule *rules = BUFFER_ITEMS(run->request.axis_rules, axis_rule);
    for (int64_t i = 0; i < BUFFER_COUNT(run->request.axis_rules, axis_rule); i++)
        if (rules[i].field && string_set_find(&table->names, rules[i].field) < 0)
            return FAIL(error, COLLATE_ERROR_ARGUMENT, "--time-axis: the input has no field \"%s\"",
                        rules[i].field);
    const setting_list *lists = &run->request.multi_label;
    for (size_t i = 0; i < lists->count; i++)
        if (string_set_find(&table->names, lists->items[i].field) < 0)
            return REFUSE(error, "--multi-label: the input has no field \"%s\"",
                          lists->items[i].field);
    return COLLATE_OK;
}

static collate_status settle_fields(conversion *run, field_table *table, collate_error *error) {
    TRY(gather_fields(run, table, error));
    if (table->names.count == 0)
        return COLLATE_OK; /* every record is bad, and that is the thing to report */
    TRY(check_named_fields(run, table, error));
    run->label_field = find_column(run, table, LABEL_NAMES).name;
    run->transcript_field = find_column(run, table, TRANSCRIPT_NAMES).name;
    if (run->request.classes)
        TRY(classes_read(run, error));
    int marks = 0;
    for (int64_t i = 0; i < table->names.count; i++) {
        column values = column_at(run, table, i);
        cells_find_marks(run, &values, &marks);
    }
    for (int64_t i = 0; i < table->names.count; i++)
        TRY(settle_column(run, column_at(run, table, i), marks, error));
    roles_settle_main_audio(run);
    return run->request.tokens ? prepare_tokens(run, table, error) : COLLATE_OK;
}

collate_status survey_items(conversion *run, collate_error *error) {
    const request *asked = &run->request;
    keys_settle(run);
    if (asked->labels)
        TRY(keyed_list_join(run, asked->labels, 0, "label", FORM_CELL, error));
    if (asked->weights)
        TRY(keyed_list_join(run, asked->weights, 0, "weight", FORM_CELL, error));
    field_table table = {0};
    collate_status status = settle_fields(run, &table, error);
    for (int64_t i = 0; i < BUFFER_COUNT(table.columns, buffer); i++)
        buffer_free(&BUFFER_ITEMS(table.columns, buffer)[i]);
    buffer_free(&table.columns);
    string_set_free(&table.names);
    return status;
}
