#include "convert/classes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "convert/spelling.h"
#include "convert/text_file.h"

bool classes_are_several(const conversion *run, const char *name) {
    const setting_list *named = &run->request.multi_label;
    for (size_t i = 0; i < named->count; i++)
        if (strcmp(named->items[i].field, name) == 0)
            return true;
    return false;
}

void classes_append(buffer *list, const char *mark, const char *label) {
    must_have_memory(buffer_append(list, mark, (int64_t)strlen(mark), NULL));
    must_have_memory(buffer_append(list, label, (int64_t)strlen(label), NULL));
}

const char *classes_keep(conversion *run, buffer *list) {
    const char *text = list->size ? arena_text(&run->arena, list->data, (size_t)list->size) : "";
    buffer_free(list);
    return text;
}

const char *classes_name_ids(conversion *run, item *record, const collate_field *from,
                             const collate_value *ids) {
    buffer list = {0};
    for (int64_t i = 0; i < size_product(ids->shape, ids->ndim); i++) {
        int64_t id = element_as_integer(element_load(ids->data, ids->dtype, i), ids->dtype);
        if (id < 0 || (size_t)id >= from->class_count)
            item_reject(run, record, "field \"%s\": class %" PRId64 " has no name", from->name, id);
        else if (!classes_are_several(run, from->name))
            return from->classes[id];
        else
            classes_append(&list, LABEL_NAME_MARK, from->classes[id]);
    }
    return classes_keep(run, &list);
}

void classes_add_joined(conversion *run, item *into, const char *name, const char *text,
                        bool has_several) {
    item_add_field(run, into, name,
                   (field){.dtype = COLLATE_TEXT, .data = text, .is_joined = has_several});
    if (!classes_are_several(run, name))
        note(run,
             "\"%s\" is a list of strings, which are joined with spaces. If they are classes, "
             "give --multi-label=%s",
             name, name);
}

static collate_status refuse_other_ids(const char *name, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA,
                "the ids in \"%s\" stand for other classes than in another input, or in --classes. "
                "If it holds a dataset's lists of classes, --multi-label=%s numbers them anew",
                name, name);
}

collate_status classes_adopt(conversion *run, const collate_field *from, bool has_ids,
                             collate_error *error) {
    const request *asked = &run->request;
    if (from->class_count == 0 ||
        ((asked->tokens || asked->labels) && strcmp(from->name, "label") == 0))
        return COLLATE_OK; /* the label is about to be replaced */
    class_list *list = conversion_add_classes(run, from->name);
    list->has_ids |= has_ids;
    for (size_t i = 0; i < from->class_count; i++) {
        int64_t id;
        TRY(string_set_add(&list->names, from->classes[i], &id, error));
        if (has_ids && id != (int64_t)i)
            return refuse_other_ids(from->name, error);
    }
    return COLLATE_OK;
}

/* ---- The option classes ---- */

static collate_status read_from_dataset(const char *path, class_list *into, collate_error *error) {
    collate_dataset *dataset;
    TRY(collate_dataset_open(path, NULL, &dataset, error));
    const collate_field *found = NULL, *each;
    for (size_t i = 0; (each = collate_dataset_field(dataset, i)); i++)
        if (each->class_count > 0 && (!found || strcmp(each->name, into->field) == 0))
            found = each;
    for (size_t i = 0; found && i < found->class_count; i++)
        must_have_memory(string_set_add(&into->names, found->classes[i], NULL, NULL));
    collate_dataset_close(dataset);
    return COLLATE_OK;
}

const char *classes_tidy(conversion *run, const char *name) {
    char *tidy = spelling_tidy(name);
    must_have_memory(tidy ? COLLATE_OK : COLLATE_ERROR_MEMORY);
    if (tidy && strcmp(tidy, name) != 0)
        name = arena_text(&run->arena, tidy, strlen(tidy));
    free(tidy);
    return name;
}

static collate_status read_from_text(conversion *run, const char *path, class_list *into,
                                     collate_error *error) {
    line_reader lines = {0};
    TRY(text_file_read(run, path, &lines.rest, error));
    for (const char *name; (name = lines_next(&lines));) {
        name = classes_tidy(run, name);
        if (string_set_find(&into->names, name) >= 0)
            return FAIL(error, COLLATE_ERROR_DATA, "%s: line %" PRId64 ": class \"%s\" is repeated",
                        path, lines.number, name);
        TRY(string_set_add(&into->names, name, NULL, error));
    }
    return COLLATE_OK;
}

collate_status classes_read_given(conversion *run, class_list *into, collate_error *error) {
    const char *path = run->request.classes;
    return path_is_folder(path) ? read_from_dataset(path, into, error)
                                : read_from_text(run, path, into, error);
}

collate_status classes_read(conversion *run, collate_error *error) {
    const char *path = run->request.classes, *name = run->label_field;
    if (!name && run->request.multi_label.count > 0)
        name = run->request.multi_label.items->field;
    if (!name)
        return FAIL(error, COLLATE_ERROR_DATA, "--classes was given, but the input has no labels");
    class_list *list = conversion_add_classes(run, name);
    string_set own = list->names;
    list->names = (string_set){0};
    collate_status status = classes_read_given(run, list, error);
    for (int64_t i = 0; status == COLLATE_OK && list->has_ids && i < own.count; i++)
        if (string_set_find(&list->names, string_set_at(&own, i)) != i)
            status = refuse_other_ids(name, error);
    string_set_free(&own);
    if (status == COLLATE_OK && list->names.count == 0)
        note(run, "%s has no class names, so the labels must be ids already", path);
    return status;
}

/* ---- To the writer ---- */

void classes_drop(conversion *run, const char *name) {
    class_list *list = conversion_find_classes(run, name);
    if (list)
        string_set_free(&list->names);
}

collate_status classes_store(conversion *run, collate_writer *writer, collate_error *error) {
    for (const class_list *list = run->classes; list; list = list->next) {
        size_t count = list->is_found ? 0 : (size_t)list->names.count;
        const char **names = count ? arena_zeros(&run->arena, count * sizeof *names) : NULL;
        for (size_t i = 0; i < count; i++)
            names[i] = string_set_at(&list->names, (int64_t)i);
        if (list->names.count > 0)
            TRY(collate_writer_set_classes(writer, list->field, names, count, error));
    }
    return COLLATE_OK;
}
