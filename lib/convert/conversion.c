#include "convert/conversion.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/spool.h"
#include "convert/tokens.h"

#define SECONDS_BETWEEN_POLLS 0.05

enum { NOTE_BYTES = 1024 };

/* libarchive gives names in the locale's encoding, and the C library reads numbers by it. */
void conversion_init(conversion *self, const convert_call *call) {
    *self = (conversion){.call = call,
                         .own_records = -1,
                         .request = {.channel = CHANNELS_AVERAGE,
                                     .subsampling = 1,
                                     .time_unit = UNSET,
                                     .decimal_mark = UNSET},
                         .locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL),
                         .note_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!self->locale)
        self->locale = newlocale(LC_ALL_MASK, "C", NULL);
    self->callers_locale = uselocale(self->locale);
}

void conversion_free(conversion *self) {
    for (int64_t i = 0; i < BUFFER_COUNT(self->datasets, void *); i++)
        collate_dataset_close(BUFFER_ITEMS(self->datasets, void *)[i]);
    for (class_list *list = self->classes; list; list = list->next)
        string_set_free(&list->names);
    tokens_free(self->tokens);
    buffer_free(&self->request.path_rules);
    buffer_free(&self->request.axis_rules);
    buffer_free(&self->items);
    buffer_free(&self->datasets);
    string_set_free(&self->notes);
    string_set_free(&self->lists_left_out);
    arena_free(&self->arena);
    spool_destroy(self->spool); /* it looks at the maps until then */
    for (int64_t i = 0; i < BUFFER_COUNT(self->maps, file_map); i++)
        file_map_close(&BUFFER_ITEMS(self->maps, file_map)[i]);
    buffer_free(&self->maps);
    pthread_mutex_destroy(&self->note_lock);
    uselocale(self->callers_locale);
    if (self->locale)
        freelocale(self->locale);
}

void note(conversion *self, const char *format, ...) {
    char text[NOTE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&self->note_lock);
    collate_status status = string_set_add(&self->notes, text, NULL, NULL);
    pthread_mutex_unlock(&self->note_lock);
    must_have_memory(status);
}

static bool take_note(conversion *self, char text[NOTE_BYTES]) {
    pthread_mutex_lock(&self->note_lock);
    bool has_one = self->notes_told < self->notes.count;
    if (has_one)
        snprintf(text, NOTE_BYTES, "%s", string_set_at(&self->notes, self->notes_told++));
    pthread_mutex_unlock(&self->note_lock);
    return has_one;
}

static void call_back(conversion *self, collate_event event, const char *text) {
    if (!self->call || self->stopped.status != COLLATE_OK ||
        (self->is_quiet && (event == COLLATE_EVENT_NOTE || event == COLLATE_EVENT_DONE)))
        return;
    collate_progress progress = self->progress;
    progress.event = event;
    progress.text = text;
    progress.options = event == COLLATE_EVENT_HDF5 ? progress.options : NULL;
    progress.records =
        (self->own_records < 0 ? BUFFER_COUNT(self->items, void *) : self->own_records) +
        self->skipped_at_open;
    progress.skipped += self->skipped_at_open;
    collate_error why = {.message = "the conversion was cancelled, and no dataset was written"};
    uselocale(self->callers_locale);
    why.status = self->call->report(self->call->context, &progress, &why);
    uselocale(self->locale);
    if (why.status < COLLATE_OK)
        self->stopped = why;
}

static void tell_notes(conversion *self) {
    for (char text[NOTE_BYTES]; take_note(self, text);)
        call_back(self, COLLATE_EVENT_NOTE, text);
}

collate_status conversion_tell(conversion *self, collate_event event, const char *text,
                               collate_error *error) {
    tell_notes(self);
    if (event == COLLATE_EVENT_READING || event == COLLATE_EVENT_WRITING) {
        self->progress.event = event;
        self->progress.text = text;
        self->told_at = machine_seconds();
    }
    call_back(self, event, text);
    if (self->stopped.status != COLLATE_OK)
        *error = self->stopped;
    return self->stopped.status;
}

collate_status conversion_poll(conversion *self, collate_error *error) {
    if (self->stopped.status == COLLATE_OK &&
        machine_seconds() - self->told_at < SECONDS_BETWEEN_POLLS)
        return COLLATE_OK;
    return conversion_tell(self, self->progress.event, self->progress.text, error);
}

collate_status conversion_end(conversion *self, collate_status status, collate_error *error) {
    if (self->stopped.status != COLLATE_OK) {
        *error = self->stopped;
        return error->status;
    }
    tell_notes(self);
    if (status == COLLATE_OK)
        call_back(self, COLLATE_EVENT_DONE, self->request.output);
    return status;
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
