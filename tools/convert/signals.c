#include "convert/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"

enum { PATIENCE_SECONDS = 3 }; /* after a signal, for the records that are being read */

static atomic_int caught;
static atomic_bool may_stall;
static char last_words[1024];

static void on_signal(int number) {
    caught = number;
    alarm(PATIENCE_SECONDS);
}

/* A read has stalled. The next run clears what this one leaves. */
static void on_alarm(int number) {
    (void)number;
    if (may_stall)
        raise(caught);
}

/* A second signal ends the process at once. One that is ignored, as under nohup, stays so. */
void signals_defer(bool is_reading) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    static bool is_set_up;
    may_stall = is_reading;
    if (is_set_up)
        return;
    is_set_up = true;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file sizes is an error like a full disk */
}

int signals_caught(void) {
    return caught;
}

static void on_crash(int number) {
    (void)number;
    ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    (void)written;
    _Exit(EXIT_FAILURE);
}

void signals_blame_crashes_on(const char *hdf5_file) {
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    bool has_others = *last_words;
    snprintf(last_words, sizeof last_words,
             "\ncollate-convert: %.800s: it crashed after libhdf5 was given this file, so the "
             "file%s is probably damaged\n",
             text_escaped(hdf5_file).text, has_others ? ", or an HDF5 file before it," : "");
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_crash}, NULL);
}
