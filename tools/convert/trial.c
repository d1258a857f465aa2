#include "convert/trial.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/size.h"

/* Of processor time, for one open or one record. Sound files take a small part of it. */
enum { LEAST_SECONDS = 30, BYTES_A_SECOND = 100000 };

/* Waiting for a disk takes none of it. */
static void allow(int64_t seconds) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

/* Makes every call to libhdf5 that the conversion will. */
static void rehearse(const char *path, const collate_options *options) {
    struct stat about;
    int64_t seconds =
        LEAST_SECONDS + (stat(path, &about) == 0 ? about.st_size / BYTES_A_SECOND : 0);
    collate_dataset *dataset;
    allow(seconds);
    if (collate_dataset_open(path, options, &dataset, NULL) != COLLATE_OK)
        return;
    const collate_summary *summary = collate_dataset_summary(dataset);
    for (int64_t i = 0; summary->uses_libhdf5 && i < summary->records; i++) {
        collate_record *record;
        allow(seconds);
        if (collate_dataset_read(dataset, i, &record, NULL) == COLLATE_OK)
            collate_record_free(record);
    }
    collate_dataset_close(dataset);
}

static collate_status run_child(const char *path, const collate_options *options,
                                volatile bool *has_survived, collate_error *error) {
    pid_t child = fork();
    if (child < 0)
        return FAIL_ERRNO(error, "cannot start a process");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        static const int numbers[] = {SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            signal(numbers[i], SIG_DFL);
        collate_log_set(NULL, NULL);
        rehearse(path, options);
        *has_survived = true;
        _exit(0);
    }
    int status = 0; /* it stays so where SIGCHLD is ignored, and waitpid fails after the wait */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (*has_survived)
        return COLLATE_OK;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return FAIL(error, COLLATE_ERROR_DATA,
                "%s: reading it with libhdf5 %s (%s), so the file is probably damaged", path,
                number == SIGPROF || number == SIGXCPU ? "did not come to an end" : "crashed",
                number ? strsignal(number) : "no signal");
}

collate_status trial_of_hdf5(const char *path, const collate_options *options,
                             collate_error *error) {
    bool *has_survived =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (has_survived == MAP_FAILED)
        return FAIL_MEMORY(error);
    collate_status status = run_child(path, options, has_survived, error);
    munmap(has_survived, sizeof(bool));
    return status;
}
