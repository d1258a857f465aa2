#include "base/label_list.h"

#include <string.h>

#include "base/size.h"
#include "base/text.h"

#define MARKS LABEL_NAME_MARK LABEL_ID_MARK
#define SPACES " \t\r\n"

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

/* What stands between the brackets of "[1, 2]" or "('a', 'b')", or NULL. */
static const char *inside_brackets(const char *text, const char **end) {
    static const char brackets[] = "[](){}";
    text += strspn(text, SPACES);
    const char *last = text + strlen(text);
    while (last > text && is_one_of(last[-1], SPACES))
        last--;
    if (last - text < 2 || !is_one_of(*text, "[({") || last[-1] != strchr(brackets, *text)[1])
        return NULL;
    const char *inside = text + 1 + strspn(text + 1, SPACES);
    if (!is_one_of(*inside, "'\"") && strchr(inside, last[-1]) != last - 1)
        return NULL; /* "[noise],[music]" */
    *end = last - 1;
    return inside;
}

static const char *strongest_in(const char *so_far, const char *text) {
    static const char *const separators[] = {";", "；", "|", ",", "，", "、"};
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (so_far == separators[i] || strstr(text, separators[i]))
            return separators[i];
    return NULL;
}

const char *labels_separator(const char *so_far, const char *text) {
    const char *end;
    if (is_one_of(*text, MARKS) || inside_brackets(text, &end))
        return so_far;
    return strongest_in(so_far, text);
}

void labels_start(label_reader *self, const char *text, const char *separator) {
    self->end = text + strlen(text);
    self->fault = NULL;
    self->is_marked = is_one_of(*text, MARKS);
    const char *inside = inside_brackets(text, &self->end);
    self->rest = inside ? inside : text;
    self->is_quoted = inside && is_one_of(*inside, "'\"");
    self->separator = separator;
    if (inside)
        self->separator = strongest_in(NULL, inside) ? strongest_in(NULL, inside) : ",";
    if (self->rest + strspn(self->rest, "0123456789" SPACES) >= self->end)
        self->separator = NULL;
}

static const char *cut_quoted(label_reader *self, const char **first) {
    const char *quote = self->rest;
    const char *last = is_one_of(*quote, "'\"") ? strchr(quote + 1, *quote) : NULL;
    if (!last || memchr(quote, '\\', (size_t)(last - quote))) {
        self->fault = "each name in a list must be in quotes, and have no backslash";
        return *first = self->rest = self->end;
    }
    *first = quote + 1;
    self->rest = last + 1 + strspn(last + 1, "," SPACES);
    return last;
}

/* Moves past the next label, and gives its start and its end. */
static const char *cut(label_reader *self, const char **first) {
    if (self->is_quoted)
        return cut_quoted(self, first);
    *first = self->rest + self->is_marked;
    if (self->is_marked)
        return self->rest = *first + strcspn(*first, MARKS);
    const char *last = self->separator ? strstr(*first, self->separator) : strpbrk(*first, SPACES);
    if (!last || last > self->end)
        return self->rest = self->end;
    self->rest = last + (self->separator ? strlen(self->separator) : 1);
    return last;
}

bool labels_next(label_reader *self, bool digits_are_ids, int64_t *id) {
    while (self->rest < self->end) {
        bool is_id = self->is_marked ? *self->rest == *LABEL_ID_MARK : digits_are_ids;
        const char *first, *last = cut(self, &first);
        while (first < last && is_one_of(*first, SPACES))
            first++;
        while (first < last && is_one_of(last[-1], SPACES))
            last--;
        if (first == last)
            continue;
        if (last - first > LONGEST_LABEL) {
            self->fault = "a name has more than 1,023 bytes, which is the limit";
            return false;
        }
        *(char *)mempcpy(self->name, first, (size_t)(last - first)) = '\0';
        if (!is_id || !text_to_integer(self->name, id))
            *id = -1;
        else if (*id < 0)
            self->fault = "a class id is negative";
        return !self->fault;
    }
    return false;
}

bool labels_allow_ids(const char *text, const char *separator, const string_set *classes) {
    label_reader list;
    labels_start(&list, text, separator);
    for (int64_t id; !list.is_marked && labels_next(&list, true, &id);)
        if (id < 0 || string_set_find(classes, list.name) >= 0)
            return false;
    return true;
}
