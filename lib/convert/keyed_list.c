#include "convert/keyed_list.h"

#include <inttypes.h>
#include <string.h>

collate_status keyed_list_add(conversion *run, const char *path, keyed_list *list,
                              collate_error *error) {
    line_reader lines = {0};
    TRY(text_file_read(run, path, &lines.rest, error));
    for (char *line; (line = lines_next(&lines));) {
        int64_t number;
        TRY(string_set_add(&list->keys, line_take_word(&line), &number, error));
        keyed_entry entry = {.value = line, .line = lines.number};
        if (number == BUFFER_COUNT(list->entries, keyed_entry))
            TRY(buffer_append(&list->entries, &entry, sizeof entry, error));
        else
            BUFFER_ITEMS(list->entries, keyed_entry)[number].repeated_on = lines.number;
    }
    return COLLATE_OK;
}

keyed_entry *keyed_list_take(conversion *run, keyed_list *list, const char *key, item *wanting,
                             const char *what) {
    int64_t number = string_set_find(&list->keys, key);
    if (number < 0 || !list->entries.data) {
        item_reject(run, wanting, "its %s is missing: %s has no line for \"%s\"", what, list->path,
                    key);
        return NULL;
    }
    keyed_entry *entry = &BUFFER_ITEMS(list->entries, keyed_entry)[number];
    entry->used = true;
    if (!entry->repeated_on)
        return entry;
    item_reject(run, wanting,
                "%s: the key \"%s\" is repeated, on line %" PRId64 " and line %" PRId64, list->path,
                key, entry->line, entry->repeated_on);
    return NULL;
}

void keyed_list_close(conversion *run, keyed_list *list) {
    int64_t unused = 0, first = 0;
    for (int64_t i = BUFFER_COUNT(list->entries, keyed_entry) - 1; i >= 0; i--) {
        if (!BUFFER_ITEMS(list->entries, keyed_entry)[i].used) {
            unused++;
            first = i;
        }
    }
    if (run && unused > 0)
        note(run, "%s: no record goes with %" PRId64 " of its keys, such as \"%s\"", list->path,
             unused, string_set_at(&list->keys, first));
    string_set_free(&list->keys);
    buffer_free(&list->entries);
}

collate_status keyed_list_join(conversion *run, const char *path, int64_t first, const char *name,
                               field_form form, collate_error *error) {
    keyed_list list = {.path = path};
    collate_status status = keyed_list_add(run, path, &list, error);
    for (int64_t i = first; status == COLLATE_OK && i < BUFFER_COUNT(run->items, void *); i++) {
        item *each = BUFFER_ITEMS(run->items, item *)[i];
        const char *key = each->key ? each->key : arena_format(&run->arena, "%" PRId64, i);
        const keyed_entry *entry = keyed_list_take(run, &list, key, each, name);
        if (!entry)
            continue;
        const field *old = item_find(each, name);
        if (old) {
            note(run, "%s replaces the input's own \"%s\"", path, name);
            item_remove(each, old);
        }
        item_add_field(run, each, name,
                       (field){.dtype = COLLATE_TEXT, .data = entry->value, .form = (uint8_t)form});
    }
    keyed_list_close(status == COLLATE_OK ? run : NULL, &list);
    return status;
}
