#include "convert/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/text.h"
#include "common/command.h"

#define ERASE_LINE "\r\033[K"
#define SECONDS_BETWEEN_UPDATES 0.2

void progress_update(progress *self, const collate_progress *counts) {
    if (self->started == 0)
        self->started = machine_seconds();
    int64_t done = counts->written + counts->filtered + counts->skipped;
    if (done == 0 || !isatty(STDERR_FILENO))
        return;
    double now = machine_seconds(), elapsed = now - self->started;
    if (now - self->shown < SECONDS_BETWEEN_UPDATES)
        return;
    self->shown = now;
    fprintf(stderr, ERASE_LINE "%" PRId64 "%%  %" PRId64 " of %" PRId64 " records, %s/s, %s left",
            done * 100 / counts->records, done, counts->records,
            spell_bytes((double)counts->bytes / elapsed).text,
            spell_seconds(elapsed * (double)(counts->records - done) / (double)done).text);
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
