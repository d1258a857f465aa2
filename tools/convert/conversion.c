#include "convert/conversion.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "convert/progress.h"
#include "convert/tokens.h"

void conversion_init(conversion *self) {
    *self = (conversion){.request = {.channel = CHANNELS_AVERAGE, .subsampling = 1},
                         .note_lock = PTHREAD_MUTEX_INITIALIZER};
}

void conversion_free(conversion *self) {
    for (int64_t i = 0; i < BUFFER_COUNT(self->maps, file_map); i++)
        file_map_close(&BUFFER_ITEMS(self->maps, file_map)[i]);
    for (int64_t i = 0; i < BUFFER_COUNT(self->datasets, void *); i++)
        collate_dataset_close(BUFFER_ITEMS(self->datasets, void *)[i]);
    for (class_list *list = self->classes; list; list = list->next)
        string_set_free(&list->names);
    tokens_free(self->tokens);
    buffer_free(&self->request.path_rules);
    buffer_free(&self->request.axis_rules);
    buffer_free(&self->items);
    buffer_free(&self->maps);
    buffer_free(&self->datasets);
    string_set_free(&self->notes);
    arena_free(&self->arena);
    pthread_mutex_destroy(&self->note_lock);
}

bool tell_once(conversion *self, const char *kind, const char *text) {
    pthread_mutex_lock(&self->note_lock);
    bool is_new = string_set_find(&self->notes, text) < 0;
    must_have_memory(string_set_add(&self->notes, text, NULL, NULL));
    if (is_new && !self->quiet)
        progress_print(kind, text);
    pthread_mutex_unlock(&self->note_lock);
    return is_new;
}

void note(conversion *self, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tell_once(self, "note", text);
}

class_list *conversion_find_classes(const conversion *self, const char *field) {
    class_list *list = self->classes;
    while (list && strcmp(list->field, field) != 0)
        list = list->next;
    return list;
}

class_list *conversion_add_classes(conversion *self, const char *field) {
    class_list *list = conversion_find_classes(self, field);
    if (list)
        return list;
    list = ARENA_NEW(&self->arena, class_list);
    *list = (class_list){.next = self->classes, .field = field};
    return self->classes = list;
}
