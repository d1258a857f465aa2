/* Polling that ends. Inline, since the plug-ins use it too. */
#pragma once

#include <math.h>
#include <sched.h>
#include <time.h>

#include "base/machine.h"

typedef struct {
    double start, end;
} deadline;

static inline deadline deadline_in(double seconds) {
    double now = machine_seconds();
    return (deadline){now, now + seconds};
}

static inline double deadline_left(const deadline *deadline) {
    return fmax(deadline->end - machine_seconds(), 0);
}

/* False once the time is up. Otherwise it sleeps for a 32nd of the wait so far, and at most for
 * `longest`: a short wait stays short, and a long one leaves the core to others. */
static inline bool deadline_pause(const deadline *deadline, double longest) {
    double now = machine_seconds(), pause = fmin((now - deadline->start) / 32, longest);
    if (now >= deadline->end)
        return false;
    if (pause < 50e-6) /* the kernel's timers are no finer */
        sched_yield();
    else
        nanosleep(&(struct timespec){0, (long)(pause * 1e9)}, NULL);
    return true;
}

/* The same for a loop whose every turn costs a request to another machine. */
static inline bool deadline_pause_long(const deadline *deadline) {
    struct timespec least = {0, 2000000};
    nanosleep(&least, NULL);
    return deadline_pause(deadline, 0.2);
}
