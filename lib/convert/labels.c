/* What a column of labels holds: transcripts, a class in each record, or several. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "base/size.h"
#include "convert/classes.h"
#include "convert/input.h"
#include "convert/prepare.h"
#include "convert/spelling.h"
#include "convert/survey.h"

/* NULL unless the entry is text, in a record that may still be written. */
static const char *text_of(const column_entry *entry) {
    bool is_text = entry->field->dtype == COLLATE_TEXT && !entry->field->load;
    return is_text && !entry->item->problem ? entry->field->data : NULL;
}

static void set_text(const column_entry *entry, const char *text) {
    field_replace(entry->field, (field){.dtype = COLLATE_TEXT, .data = text});
}

/* ---- Transcripts ---- */

/* The part of a word that a character is, in the scripts that put no spaces between words. */
static double share_of_word(int32_t code) {
    static const struct {
        int32_t first, last;
        double share;
    } scripts[] = {{0x0e00, 0x109f, 0.25},   /* Thai, Lao, Tibetan, Burmese */
                   {0x1780, 0x17ff, 0.25},   /* Khmer */
                   {0x3040, 0x30ff, 1. / 3}, /* kana */
                   {0x3400, 0x9fff, 0.5},    /* Chinese characters */
                   {0xac00, 0xd7af, 1. / 3}, /* Korean, where they are left out */
                   {0x20000, 0x3ffff, 0.5}};
    for (size_t i = 0; i < COUNT_OF(scripts) && code >= scripts[i].first; i++)
        if (code <= scripts[i].last)
            return scripts[i].share;
    return 0;
}

static double count_words(const char *text) {
    double spaced = 0, unspaced = 0;
    int32_t code, previous = ' ';
    for (ptrdiff_t size; *text && (size = utf8proc_iterate((const uint8_t *)text, -1, &code)) > 0;
         text += size, previous = code) {
        spaced += previous == ' ' && code != ' ';
        unspaced += share_of_word(code);
    }
    return spaced > unspaced ? spaced : unspaced;
}

static int compare_hashes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

/* By hashes, so that the memory does not grow with the text. */
static int64_t count_distinct(conversion *run, const column *values) {
    uint64_t *hashes = arena_zeros(&run->arena, (size_t)values->count * sizeof *hashes);
    size_t count = 0;
    FOR_EACH_ENTRY (each, values) {
        const char *text = text_of(each);
        if (text)
            hashes[count++] = checksum(text, strlen(text));
    }
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    int64_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || hashes[i] != hashes[i - 1];
    return distinct;
}

static bool are_sentences(conversion *run, const column *values, int64_t texts) {
    double words = 0;
    FOR_EACH_ENTRY (each, values) {
        const char *text = text_of(each);
        words += text ? count_words(text) : 0;
    }
    return words > 2 * (double)texts && 2 * count_distinct(run, values) > texts;
}

/* ---- Class names ---- */

/* The list's spelling of a name. One that it lacks joins it, or else makes the record bad. */
static const char *take_name(conversion *run, class_list *classes, item *record, const char *name) {
    if (string_set_find(&classes->names, name) >= 0)
        return name;
    name = classes_tidy(run, name);
    if (classes->is_found)
        must_have_memory(string_set_add(&classes->names, name, NULL, NULL));
    else if (string_set_find(&classes->names, name) < 0)
        item_reject(run, record, "class \"%.200s\" is not among those of %s", name,
                    run->request.classes ? run->request.classes : "the other inputs");
    return name;
}

static collate_status check_spellings(const class_list *classes, collate_error *error) {
    string_set outlines = {0};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0, first = 0; status == COLLATE_OK && i < classes->names.count; i++) {
        char *outline = spelling_outline(string_set_at(&classes->names, i));
        status = outline ? string_set_add(&outlines, outline, &first, error) : FAIL_MEMORY(error);
        free(outline);
        if (status == COLLATE_OK && first != i)
            status = FAIL(error, COLLATE_ERROR_DATA,
                          "in \"%s\", the classes \"%.200s\" and \"%.200s\" differ only in spaces "
                          "or Unicode form. Spell them alike or, if they are two classes, give "
                          "--classes with a file of all the names",
                          classes->field, string_set_at(&classes->names, first),
                          string_set_at(&classes->names, i));
    }
    string_set_free(&outlines);
    return status;
}

typedef enum { ONE_NAME, SHARES_A_PART, SURE_LIST } list_likeness;

/* "dog,cat" is a list, and so is "dog, cat" if both come alone too. "Chirp, tweet" is a name. */
static list_likeness liken_to_list(const class_list *classes, const char *name, string_set *parts) {
    label_reader list;
    labels_start(&list, name, labels_separator(NULL, name));
    const char *mark = strpbrk(name, ",;|");
    if (list.is_quoted || (mark && mark[1] && mark[1] != ' '))
        return SURE_LIST;
    int64_t count = 0, alone = 0, shared = 0;
    for (int64_t id; list.separator && labels_next(&list, true, &id); count++) {
        alone += id >= 0 || string_set_find(&classes->names, list.name) >= 0;
        shared += string_set_find(parts, list.name) >= 0;
        must_have_memory(string_set_add(parts, list.name, NULL, NULL));
    }
    if (alone + shared == 0)
        return ONE_NAME;
    return alone == count ? SURE_LIST : SHARES_A_PART;
}

/* Among many classes, a few share a part by chance: "Inside, small room", "Inside, public space".
 */
static const char *find_list(const class_list *classes) {
    string_set parts = {0};
    const char *sure = NULL, *likely = NULL;
    int64_t sharing = 0;
    for (int64_t i = 0; !sure && i < classes->names.count; i++) {
        const char *name = string_set_at(&classes->names, i);
        list_likeness likeness = liken_to_list(classes, name, &parts);
        if (likeness == SURE_LIST)
            sure = name;
        else if (likeness == SHARES_A_PART && sharing++ == 0)
            likely = name;
    }
    string_set_free(&parts);
    return sure || 5 * sharing < classes->names.count ? sure : likely;
}

static collate_status check_not_lists(const class_list *classes, const char *joined_list,
                                      collate_error *error) {
    const char *found = joined_list ? joined_list : find_list(classes);
    if (!found)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "in \"%s\", \"%.200s\" looks like several classes. Give --multi-label=%s, or an "
                "empty --multi-label= if it is the name of one",
                classes->field, found, classes->field);
}

static class_list *start_finding(conversion *run, const char *name) {
    class_list *classes = conversion_add_classes(run, name);
    classes->is_found = true;
    return classes;
}

static collate_status end_finding(conversion *run, const class_list *classes,
                                  collate_error *error) {
    if (!classes->is_found || classes->names.count == 0)
        return COLLATE_OK;
    TRY(check_spellings(classes, error));
    note(run,
         "\"%s\" holds %" PRId64 " class names, which become ids in sorted order. "
         "--classes=%s gives another dataset the same ids",
         classes->field, classes->names.count, run->request.output);
    return COLLATE_OK;
}

static collate_status settle_one(conversion *run, const column *values, class_list *classes,
                                 collate_error *error) {
    int64_t texts = 0;
    bool are_names = true;
    FOR_EACH_ENTRY (each, values) {
        texts += text_of(each) != NULL;
        are_names &= each->field->is_one_name;
    }
    if (texts == 0)
        return COLLATE_OK;
    if (!classes && !are_names && are_sentences(run, values, texts)) {
        note(run, "\"%s\" holds transcripts, and stays text. --tokens turns it into ids",
             values->name);
        return COLLATE_OK;
    }
    classes = classes ? classes : start_finding(run, values->name);
    const char *joined_list = NULL;
    FOR_EACH_ENTRY (each, values) {
        const char *text = text_of(each);
        if (text && each->field->is_joined)
            joined_list = text;
        if (text)
            each->field->data = take_name(run, classes, each->item, text);
    }
    if (classes->is_found && !are_names && !run->request.multi_label.given)
        TRY(check_not_lists(classes, joined_list, error));
    return end_finding(run, classes, error);
}

/* ---- Several classes in a record ---- */

/* Numbers become a list like the others, so that [] goes with names and 3 with [3, 4]. */
static void spell_ids(conversion *run, const column_entry *entry) {
    job work = {.conversion = run, .item = entry->item};
    collate_value ids;
    collate_error error;
    if (job_load_field(&work, entry->field, &ids, &error) != COLLATE_OK) {
        item_reject(run, entry->item, "%s", error.message);
    } else if (ids.ndim > 1 || ids.dtype == COLLATE_BOOL ||
               (dtype_is_float(ids.dtype) && size_product(ids.shape, ids.ndim) > 0)) {
        item_reject(run, entry->item, "field \"%s\" holds %s, and not a list of class names or ids",
                    ids.name, ids.ndim > 1 ? "a matrix" : collate_dtype_name(ids.dtype));
    } else {
        buffer text = {0};
        for (int64_t i = 0; i < size_product(ids.shape, ids.ndim); i++)
            classes_append(
                &text, LABEL_ID_MARK,
                arena_format(&work.arena, "%" PRId64,
                             element_as_integer(element_load(ids.data, ids.dtype, i), ids.dtype)));
        set_text(entry, classes_keep(run, &text));
    }
    job_clear(&work);
}

/* Three or more ids that are all 0 or 1 repeat one, so they are a value for each class. */
static bool is_multi_hot(const column *values, const char *separator) {
    int64_t width = 0;
    FOR_EACH_ENTRY (each, values) {
        if (!text_of(each))
            continue;
        label_reader list;
        int64_t count = 0;
        labels_start(&list, each->field->data, separator);
        for (int64_t id; labels_next(&list, true, &id); count++)
            if (id != 0 && id != 1)
                return false;
        if (count < 3 || (width && count != width))
            return false;
        width = count;
    }
    return width > 0;
}

/* Splits a list for good, so that the writer reads it alike whichever records are left out. */
static bool mark_list(conversion *run, const column_entry *entry, class_list *classes,
                      const char *separator, bool digits_are_ids) {
    buffer marked = {0};
    label_reader list;
    bool has_id = false;
    labels_start(&list, entry->field->data, separator);
    for (int64_t id; labels_next(&list, digits_are_ids, &id); has_id |= id >= 0) {
        if (id < 0)
            classes_append(&marked, LABEL_NAME_MARK,
                           take_name(run, classes, entry->item, list.name));
        else
            classes_append(&marked, LABEL_ID_MARK, list.name);
        if (!classes->is_found && classes->names.count > 0 && id >= classes->names.count)
            item_reject(run, entry->item, "field \"%s\": class %" PRId64 " has no name",
                        classes->field, id);
    }
    if (list.fault)
        item_reject(run, entry->item, "field \"%s\": %s", classes->field, list.fault);
    set_text(entry, classes_keep(run, &marked));
    return has_id;
}

/* Where no cell has a separator, spaces part the names, unless a known name has one. */
static const char *settle_spaces(conversion *run, const column *values, const class_list *classes) {
    for (int64_t i = 0; i < classes->names.count; i++)
        if (strchr(string_set_at(&classes->names, i), ' '))
            return labels_separator(NULL, ",");
    FOR_EACH_ENTRY (each, values) {
        const char *text = text_of(each);
        if (!text || !strchr(text, ' ') || strchr(LABEL_NAME_MARK "[({0123456789", *text))
            continue;
        note(run,
             "in \"%s\", spaces part the classes, as in \"%.200s\". If that is one name, list the "
             "names with --classes",
             values->name, text);
        break;
    }
    return NULL;
}

static collate_status settle_several(conversion *run, const column *values, class_list *classes,
                                     collate_error *error) {
    classes = classes ? classes : start_finding(run, values->name);
    const char *separator = NULL;
    FOR_EACH_ENTRY (each, values) {
        if (!each->item->problem && !text_of(each))
            spell_ids(run, each);
        if (!text_of(each))
            continue;
        if (*(const char *)each->field->data != *LABEL_NAME_MARK)
            each->field->data = classes_tidy(run, each->field->data);
        separator = labels_separator(separator, each->field->data);
    }
    if (!separator)
        separator = settle_spaces(run, values, classes);
    if (is_multi_hot(values, separator))
        return REFUSE(error,
                      "--multi-label: \"%s\" has a 0 or 1 for each class, and not a list of ids. "
                      "Leave it out of the option, and it is stored as it is",
                      values->name);
    bool digits_are_ids = true;
    FOR_EACH_ENTRY (each, values) {
        if (text_of(each))
            digits_are_ids &= labels_allow_ids(each->field->data, separator, &classes->names);
    }
    const item *with_id = NULL;
    FOR_EACH_ENTRY (each, values) {
        if (text_of(each) && mark_list(run, each, classes, separator, digits_are_ids))
            with_id = each->item;
    }
    if (!with_id || !classes->is_found || classes->names.count == 0)
        return end_finding(run, classes, error);
    error_set(error, COLLATE_ERROR_DATA,
              "\"%s\" holds ids here, and names such as \"%.200s\" in other records. Say which "
              "id each name has with --classes",
              values->name, string_set_at(&classes->names, 0));
    item_locate(with_id, with_id->key, error);
    return COLLATE_ERROR_DATA;
}

collate_status labels_settle(conversion *run, const column *values, collate_error *error) {
    class_list *classes = conversion_find_classes(run, values->name);
    bool are_several = classes_are_several(run, values->name);
    bool is_label = run->label_field && strcmp(values->name, run->label_field) == 0;
    if (!are_several && !classes && (!is_label || run->request.tokens))
        return COLLATE_OK;
    FOR_EACH_ENTRY (each, values)
        dataset_fetch_labels(run, each->item, each->field);
    return (are_several ? settle_several : settle_one)(run, values, classes, error);
}
