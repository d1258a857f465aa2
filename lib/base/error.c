#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Keys, names and paths are the user's, and a message ends up in a terminal. */
static void append(collate_error *error, const char *format, va_list arguments) {
    char text[sizeof error->message];
    vsnprintf(text, sizeof text, format, arguments);
    size_t used = strlen(error->message);
    text_escape(error->message + used, sizeof error->message - used, text);
}

static void restart(collate_error *error, collate_status status, const char *format,
                    va_list arguments) {
    error->status = status;
    error->message[0] = '\0';
    append(error, format, arguments);
}

void error_set(collate_error *error, collate_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    restart(error, status, format, arguments);
    va_end(arguments);
}

void error_set_errno(collate_error *error, int code, const char *format, ...) {
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        restart(error, error_status_of(code), format, arguments);
        va_end(arguments);
        char words[128];
        error_append(error, ": %s", strerror_r(code, words, sizeof words));
    }
    errno = code;
}

void error_prefix(collate_error *error, const char *format, ...) {
    if (!error)
        return;
    collate_error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    restart(error, inner.status, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", inner.message);
}

void error_append(collate_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}
