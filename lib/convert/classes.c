#include "convert/classes.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "convert/text_file.h"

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

static collate_status read_from_text(conversion *run, const char *path, class_list *into,
                                     collate_error *error) {
    line_reader lines = {0};
    TRY(text_file_read(run, path, &lines.rest, error));
    for (const char *name; (name = lines_next(&lines));) {
        if (string_set_find(&into->names, name) >= 0)
            return FAIL(error, COLLATE_ERROR_DATA, "%s: line %" PRId64 ": class \"%s\" is repeated",
                        path, lines.number, name);
        TRY(string_set_add(&into->names, name, NULL, error));
    }
    return COLLATE_OK;
}

collate_status classes_read(conversion *run, collate_error *error) {
    const char *path = run->request.classes;
    if (!run->label_field)
        return FAIL(error, COLLATE_ERROR_DATA, "--classes was given, but the input has no labels");
    class_list *list = conversion_add_classes(run, run->label_field);
    string_set_free(&list->names);
    struct stat about;
    bool is_dataset = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    TRY(is_dataset ? read_from_dataset(path, list, error) : read_from_text(run, path, list, error));
    if (list->names.count == 0)
        note(run, "%s has no class names, so the labels must be ids already", path);
    return COLLATE_OK;
}

void classes_tally(const conversion *run, label_tally *tally, const collate_record *record) {
    for (size_t i = 0; run->label_field && i < record->value_count; i++) {
        const collate_value *value = &record->values[i];
        if (value->dtype != COLLATE_TEXT || strcmp(value->name, run->label_field) != 0)
            continue;
        must_have_memory(string_set_add(&tally->distinct, value->data, NULL, NULL));
        tally->count++;
        for (const char *at = value->data; at; at = strchr(at + (*at != '\0'), ' '))
            tally->words++;
    }
}

static collate_status store_list(conversion *run, const class_list *list, collate_writer *writer,
                                 collate_error *error) {
    size_t count = (size_t)list->names.count;
    const char **names = arena_zeros(&run->arena, count * sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = string_set_at(&list->names, (int64_t)i);
    return collate_writer_set_classes(writer, list->field, names, count, error);
}

collate_status classes_store(conversion *run, const label_tally *tally, collate_writer *writer,
                             collate_error *error) {
    for (const class_list *list = run->classes; list; list = list->next)
        if (list->names.count > 0)
            TRY(store_list(run, list, writer, error));
    if (tally->count == 0 || conversion_find_classes(run, run->label_field))
        return COLLATE_OK;
    if (tally->words > 2 * tally->count && 2 * tally->distinct.count > tally->count) {
        note(run, "\"%s\" holds transcripts, and stays text. --tokens turns it into ids",
             run->label_field);
        return COLLATE_OK;
    }
    note(run,
         "\"%s\" holds %" PRId64 " class names, which become ids in sorted order. "
         "--classes=%s gives another dataset the same ids",
         run->label_field, tally->distinct.count, run->request.output);
    return collate_writer_set_classes(writer, run->label_field, NULL, 0, error);
}
