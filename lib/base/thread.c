#include "base/thread.h"

#include <signal.h>
#include <time.h>

collate_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                            collate_error *error) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    if (code)
        return FAIL_ERRNO(error, "cannot start a thread");
    pthread_setname_np(*thread, "collate"); /* only for debuggers and top */
    return COLLATE_OK;
}

bool thread_join_soon(pthread_t thread) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STALLED_SECONDS;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}
