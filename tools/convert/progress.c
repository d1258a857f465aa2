#include "convert/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/text.h"
#include "common/command.h"

#define ERASE_LINE "\r\033[K"
#define SECONDS_BETWEEN_UPDATES 0.2

progress progress_start(int64_t total) {
    return (progress){.total = isatty(STDERR_FILENO) ? total : 0, .started = machine_seconds()};
}

void progress_update(progress *self, int64_t done, int64_t bytes) {
    if (self->total == 0 || done == 0)
        return;
    double now = machine_seconds(), elapsed = now - self->started;
    if (now - self->shown < SECONDS_BETWEEN_UPDATES)
        return;
    self->shown = now;
    fprintf(stderr, ERASE_LINE "%" PRId64 "%%  %" PRId64 " of %" PRId64 " records, %s/s, %s left",
            done * 100 / self->total, done, self->total, spell_bytes((double)bytes / elapsed).text,
            spell_seconds(elapsed * (double)(self->total - done) / (double)done).text);
}

void progress_announce(const char *activity, const char *object) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, ERASE_LINE "%s %.60s", activity, text_escaped(object).text);
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}

void progress_print(const char *kind, const char *text) {
    fprintf(stderr, "%scollate-convert: %s: %s\n", isatty(STDERR_FILENO) ? ERASE_LINE : "", kind,
            text_escaped(text).text);
}
