/* Neither call takes a timeout, and one thread must make both. So they get a thread of their own,
 * which the process can leave behind. MPI starts only once in a process, so it ends at exit, and
 * not with a group. */
#include "group/mpi/lifetime.h"

#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/deadline.h"

enum { UNTOUCHED, STARTING, RUNNING, UNUSABLE, ENDED };

static atomic_int state;
static atomic_bool given_up;
static sem_t exiting;
static int process;
static double exit_timeout;

static bool is_finalized(void) {
    int finalized;
    return MPI_Finalized(&finalized) != MPI_SUCCESS || finalized;
}

static void finalize_at_exit(int status, void *unused) {
    (void)unused;
    /* A rank that fails leaves without it, which makes the launcher end the others. */
    if (status != 0 || given_up || process != getpid() || is_finalized() || sem_post(&exiting) != 0)
        return;
    deadline deadline = deadline_in(exit_timeout);
    while (state != ENDED && deadline_pause(&deadline, 0.01)) {
    }
}

/* The handler is registered after MPI's own, so that it runs before them. */
static void *keep(void *unused) {
    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS ||
        provided < MPI_THREAD_SERIALIZED || on_exit(finalize_at_exit, NULL) != 0) {
        state = UNUSABLE;
        return unused;
    }
    state = RUNNING;
    while (sem_wait(&exiting) != 0) {
    }
    MPI_Finalize(); /* nobody is left to hear of a failure */
    state = ENDED;
    return unused;
}

collate_status lifetime_begin(double timeout, collate_error *error) {
    exit_timeout = timeout;
    int initialized = 0, expected = UNTOUCHED;
    if (!atomic_compare_exchange_strong(&state, &expected, STARTING))
        return COLLATE_OK;
    if (MPI_Initialized(&initialized) == MPI_SUCCESS && initialized) {
        state = RUNNING;
        return COLLATE_OK;
    }
    process = getpid();
    pthread_t keeper;
    sem_init(&exiting, 0, 0); /* cannot fail with these values */
    int code = pthread_create(&keeper, NULL, keep, NULL);
    if (code != 0) {
        state = UNTOUCHED;
        errno = code;
        return FAIL_ERRNO(error, "cannot start a thread for MPI");
    }
    pthread_detach(keeper);
    return COLLATE_OK;
}

collate_status lifetime_poll(collate_error *error) {
    if (state == STARTING)
        return COLLATE_TIMEOUT;
    if (lifetime_is_running())
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_STATE, "%s",
                state == UNUSABLE ? "MPI failed to start with MPI_THREAD_SERIALIZED"
                                  : "the program has called MPI_Finalize");
}

void lifetime_give_up(void) {
    given_up = true;
}

bool lifetime_is_running(void) {
    return state == RUNNING && !is_finalized();
}
