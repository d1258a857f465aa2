#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static collate_log_fn sink;
static void *sink_context;
static _Thread_local bool is_muted;

void log_mute(bool muted) {
    is_muted = muted;
}

void collate_log_set(collate_log_fn log, void *context) {
    pthread_mutex_lock(&lock);
    sink = log;
    sink_context = context;
    pthread_mutex_unlock(&lock);
}

void log_verbatim(collate_log_level level, const char *message) {
    pthread_mutex_lock(&lock);
    collate_log_fn log = sink;
    void *context = sink_context;
    pthread_mutex_unlock(&lock);
    if (log && !is_muted)
        log(context, level, message);
}

void log_message(collate_log_level level, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_verbatim(level, text_escaped(message).text);
}
