#include "convert/trial.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    bool has_returned;
    collate_error error;
} outcome;

void trial_allow(int64_t seconds) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

static _Noreturn void be_child(trial_fn attempt, void *context, outcome *shared) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGPROF, SIG_DFL);
    shared->error.status = attempt(context, &shared->error);
    shared->has_returned = true;
    _exit(0);
}

static collate_status run_child(const char *what, trial_fn attempt, void *context, outcome *shared,
                                collate_error *error) {
    pid_t child = fork();
    if (child < 0)
        return FAIL_ERRNO(error, "cannot start a process");
    if (child == 0)
        be_child(attempt, context, shared);
    int status = 0; /* it stays so where SIGCHLD is ignored, and waitpid fails after the wait */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (shared->has_returned) {
        *error = shared->error;
        return error->status;
    }
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return FAIL(error, COLLATE_ERROR_DATA, "%s %s (%s), so the file is probably damaged", what,
                number == SIGPROF || number == SIGXCPU ? "did not come to an end" : "crashed",
                number ? strsignal(number) : "no signal");
}

collate_status trial_run(const char *what, trial_fn attempt, void *context, collate_error *error) {
    outcome *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return FAIL_MEMORY(error);
    collate_status status = run_child(what, attempt, context, shared, error);
    munmap(shared, sizeof *shared);
    return status;
}
