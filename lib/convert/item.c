#include "convert/item.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "convert/names.h"

item *item_add(conversion *run, const char *file, int64_t line) {
    item *added = ARENA_NEW(&run->arena, item);
    added->file = file;
    added->line = line;
    BUFFER_PUSH(&run->items, void *, added);
    return added;
}

int64_t items_count(const conversion *run) {
    return BUFFER_COUNT(run->items, void *);
}

item_range items_from(const conversion *run, int64_t first) {
    int64_t count = items_count(run) - first;
    return (item_range){count > 0 ? BUFFER_ITEMS(run->items, item *) + first : NULL, count};
}

void item_reject(conversion *run, item *self, const char *format, ...) {
    if (self->problem)
        return;
    char text[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    self->problem = arena_text(&run->arena, text, strlen(text));
}

void item_filter(item *self, const char *reason) {
    self->problem = reason;
    self->is_filtered = true;
}

void item_locate(const item *self, const char *key, collate_error *error) {
    if (key)
        error_prefix(error, "record \"%.200s\"", key);
    else if (self->number > 0)
        error_prefix(error, "record %" PRId64, self->number - 1);
    if (self->line > 0)
        error_prefix(error, "line %" PRId64, self->line);
    error_prefix(error, "%s", self->file);
}

field *item_find(const item *self, const char *name) {
    field *found = self->fields;
    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    return found;
}

void item_remove(item *self, const field *unwanted) {
    self->last_field = NULL;
    for (field **link = &self->fields; *link;) {
        if (*link == unwanted) {
            *link = unwanted->next;
            self->field_count--;
        } else {
            self->last_field = *link;
            link = &(*link)->next;
        }
    }
}

field *item_add_field(conversion *run, item *self, const char *name, field value) {
    field *added = arena_copy(&run->arena, &value, sizeof value);
    added->name = name;
    added->next = NULL;
    if (self->field_count == MOST_FIELDS) {
        item_reject(run, self, "it has more than %d fields, which is the limit", MOST_FIELDS);
        return added;
    }
    *(self->last_field ? &self->last_field->next : &self->fields) = added;
    self->field_count++;
    return self->last_field = added;
}

void item_add_text(conversion *run, item *self, const char *name, const char *text) {
    item_add_field(run, self, name, (field){.dtype = COLLATE_TEXT, .data = text});
}

void item_add_cell(conversion *run, item *self, const char *name, const char *text) {
    item_add_field(run, self, name, (field){.dtype = COLLATE_TEXT, .data = text})->form = FORM_CELL;
}

void item_add_absent(conversion *run, item *self, const char *name) {
    item_add_field(run, self, name, (field){.form = FORM_ABSENT});
}

void item_leave_out(conversion *run, item *self, const char *name, const char *what) {
    if (name_is_in(name, LABEL_NAMES " " AUDIO_NAMES " feats"))
        item_reject(run, self, "field \"%s\" is %s", name, what);
    else
        note(run, "\"%s\" is %s, and is left out", name, what);
}

field field_of_bool(bool value) {
    return (field){.dtype = COLLATE_BOOL, .data = value ? "\1" : ""};
}

field field_of_integer(conversion *run, int64_t value) {
    return (field){.dtype = COLLATE_INT64, .data = arena_copy(&run->arena, &value, sizeof value)};
}

field field_of_real(conversion *run, double value) {
    return (field){.dtype = COLLATE_FLOAT64, .data = arena_copy(&run->arena, &value, sizeof value)};
}

field field_of_array(conversion *run, collate_dtype dtype, int ndim, const int64_t *shape,
                     const void *data) {
    return (field){.dtype = dtype,
                   .ndim = (uint8_t)ndim,
                   .shape = arena_copy(&run->arena, shape, (size_t)ndim * sizeof *shape),
                   .data = data};
}

void field_replace(field *self, field value) {
    value.next = self->next;
    value.name = self->name;
    *self = value;
}

const char *field_name(conversion *run, item *self, const char *parent, const char *name) {
    if ((parent ? strlen(parent) + 1 : 0) + strlen(name) > LONGEST_NAME) {
        item_reject(run, self, "a field's name has more than %d bytes, which is the limit",
                    LONGEST_NAME);
        return "";
    }
    char *joined =
        arena_format(&run->arena, "%s%s%s", parent ? parent : "", parent ? "." : "", name);
    for (char *slash = joined; (slash = strchr(slash, '/'));)
        *slash = '_';
    return joined;
}
