#include "convert/team.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/thread.h"
#include "writer/staging.h"

#define TEAM_NAME "ranks"
#define PATIENCE_SECONDS 30.0 /* for a rank to come, or to show again that it lives */

enum { TICK_MICROSECONDS = 20000, FIRST_RANK_TICKS = 5, OTHER_RANK_TICKS = 25 /* between beats */ };

enum { WORKING, DONE, FAILED };

typedef struct {
    uint64_t checksum; /* of the rest, which a reader can catch half written */
    double time;
    uint64_t meeting; /* tells this conversion from those before and after it in the same folder */
    uint64_t stamp;
    int64_t state;
    collate_error failure;
} beat;

typedef struct {
    beat last;
    double seen_at; /* when that changed, by this rank's clock */
    bool is_gone;
} peer;

struct team {
    conversion *conversion;
    int rank, size;
    double patience, checked_at;
    char *folder;
    peer *peers;
    pthread_mutex_t lock; /* of `own` and its file */
    beat own;
    pthread_t heart;
    atomic_bool is_beating;
};

/* Rank 0's beat is here too, for the others to find its meeting by. */
static staged_path invitation_of(const team *self) {
    staged_path path;
    snprintf(path.text, sizeof path.text, "%s/invitation", self->folder);
    return path;
}

static staged_path meeting_of(const team *self) {
    staged_path path;
    snprintf(path.text, sizeof path.text, "%s/meeting-%016" PRIx64, self->folder,
             self->own.meeting);
    return path;
}

static staged_path file_of(const team *self, int rank) {
    staged_path path = meeting_of(self);
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, "/rank-%d", rank);
    return path;
}

static uint64_t checksum_of(const beat *each) {
    return checksum(&each->time, sizeof *each - sizeof each->checksum);
}

/* Opened anew each time, since that is when NFS shows a change. A failure looks like a stop. */
static void put_beat(const beat *own, const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return;
    file_write_at(fd, own, sizeof *own, 0, NULL);
    close(fd);
}

static void write_beat(team *self) {
    pthread_mutex_lock(&self->lock);
    self->own.time = machine_seconds();
    self->own.checksum = checksum_of(&self->own);
    put_beat(&self->own, file_of(self, self->rank).text);
    if (self->rank == 0)
        put_beat(&self->own, invitation_of(self).text);
    pthread_mutex_unlock(&self->lock);
}

static void *keep_beating(void *context) {
    team *self = context;
    for (int64_t tick = 0; self->is_beating; tick++) {
        if (tick % (self->rank ? OTHER_RANK_TICKS : FIRST_RANK_TICKS) == 0)
            write_beat(self);
        usleep(TICK_MICROSECONDS);
    }
    return NULL;
}

/* Whether the file has changed. */
static bool look_at(peer *other, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    other->is_gone = fd < 0 && errno == ENOENT;
    if (fd < 0)
        return false;
    beat found;
    bool is_new = file_read_at(fd, &found, sizeof found, 0, NULL) == COLLATE_OK &&
                  found.checksum == checksum_of(&found) && found.checksum != other->last.checksum;
    close(fd);
    if (is_new)
        *other = (peer){.last = found, .seen_at = machine_seconds()};
    return is_new;
}

static double silence_of(const team *self, int rank) {
    return machine_seconds() - self->peers[rank].seen_at;
}

static collate_status pause_briefly(const team *self, collate_error *error) {
    usleep(2 * TICK_MICROSECONDS);
    return conversion_poll(self->conversion, error);
}

/* ---- Coming and going ------------------------------------------------------------------------ */

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    (void)about, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void team_remove(const char *folder) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* It is renamed first, so that no rank's beat comes into it while it is emptied. */
void team_clear(const char *output) {
    staged_path staging, folder, leaving;
    snprintf(staging.text, sizeof staging.text, "%s/" STAGING_NAME, output);
    snprintf(folder.text, sizeof folder.text, "%s/" STAGING_NAME "/" TEAM_NAME, output);
    snprintf(leaving.text, sizeof leaving.text, "%s/" STAGING_NAME "/" TEAM_NAME "-done", output);
    team_remove(leaving.text);
    if (rename(folder.text, leaving.text) != 0)
        return;
    team_remove(leaving.text);
    rmdir(staging.text);
}

static void free_team(team *self) {
    if (atomic_exchange(&self->is_beating, false))
        pthread_join(self->heart, NULL);
    free(self->peers);
    free(self->folder);
    free(self);
}

static collate_status open_meeting(team *self, collate_error *error) {
    self->own.meeting = checksum((double[]){machine_seconds(), getpid()}, 2 * sizeof(double));
    return file_make_folders(meeting_of(self).text, 0777, error);
}

/* Not to a meeting that this rank has been in, and left with a failure. */
static bool is_invited(team *self, peer *inviter) {
    if (!look_at(inviter, invitation_of(self).text))
        return false;
    self->own.meeting = inviter->last.meeting;
    return access(file_of(self, self->rank).text, F_OK) != 0;
}

/* The first that it reads may be a killed run's. COLLATE_END if rank 0 does not come. */
static collate_status await_first_rank(team *self, collate_error *error) {
    peer inviter = {0};
    look_at(&inviter, invitation_of(self).text);
    for (double start = machine_seconds(); !is_invited(self, &inviter);) {
        if (machine_seconds() - start > self->patience)
            return COLLATE_END;
        usleep(2 * TICK_MICROSECONDS);
        TRY(conversion_tell(self->conversion, COLLATE_EVENT_READING,
                            self->conversion->call->inputs[0], error));
    }
    return COLLATE_OK;
}

static collate_status start(team *self, collate_error *error) {
    self->peers = calloc((size_t)self->size, sizeof *self->peers);
    if (!self->peers || asprintf(&self->folder, "%s/" STAGING_NAME "/" TEAM_NAME,
                                 self->conversion->request.output) < 0) {
        self->folder = NULL;
        return FAIL_MEMORY(error);
    }
    TRY(self->rank == 0 ? open_meeting(self, error) : await_first_rank(self, error));
    for (int rank = 0; rank < self->size; rank++)
        self->peers[rank].seen_at = machine_seconds();
    self->is_beating = true;
    collate_status status = thread_start(&self->heart, keep_beating, self, error);
    self->is_beating = status == COLLATE_OK;
    return status;
}

collate_status team_join(conversion *run, team **out, collate_error *error) {
    const settings *given = run->call->settings;
    if (given->world_size <= 1)
        return COLLATE_OK;
    team *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (team){run, (int)given->rank, (int)given->world_size,
                   fmin(PATIENCE_SECONDS, given->timeout), .lock = PTHREAD_MUTEX_INITIALIZER};
    collate_status status = start(self, error);
    if (status == COLLATE_OK) {
        *out = self;
        return COLLATE_OK;
    }
    free_team(self);
    if (status != COLLATE_END)
        return status;
    /* Rank 0 may have finished long since, and then the records would be added twice. */
    if (given->append)
        return FAIL(
            error, COLLATE_ERROR_STATE,
            "rank 0 has not come to %s. To append from this rank alone, give --world-size=1",
            run->request.output);
    note(run,
         "rank 0 has not come to %s, so this rank converts alone. --world-size=1 saves the wait",
         run->request.output);
    return COLLATE_OK;
}

void team_leave(team *self, collate_status status, const collate_error *error) {
    if (!self)
        return;
    if (status != COLLATE_OK) {
        pthread_mutex_lock(&self->lock);
        self->own.state = FAILED;
        self->own.failure = *error;
        pthread_mutex_unlock(&self->lock);
        write_beat(self);
    }
    const char *output =
        status == COLLATE_OK && self->rank == 0 ? self->conversion->request.output : NULL;
    free_team(self);
    if (output)
        team_clear(output);
}

/* ---- Waiting for each other ------------------------------------------------------------------ */

const char *team_folder(const team *self) {
    return self->folder;
}

void team_say_done(team *self, uint64_t stamp) {
    pthread_mutex_lock(&self->lock);
    self->own.state = DONE;
    self->own.stamp = stamp;
    pthread_mutex_unlock(&self->lock);
    write_beat(self);
}

static collate_status check_rank(team *self, int rank, collate_error *error) {
    look_at(&self->peers[rank], file_of(self, rank).text);
    const beat *last = &self->peers[rank].last;
    if (last->state != FAILED)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA, "rank %d failed: %.900s", rank, last->failure.message);
}

collate_status team_check(team *self, collate_error *error) {
    if (machine_seconds() - self->checked_at < 1)
        return COLLATE_OK;
    self->checked_at = machine_seconds();
    for (int rank = !self->rank; rank < (self->rank ? 1 : self->size); rank++)
        TRY(check_rank(self, rank, error));
    return COLLATE_OK;
}

collate_status team_await_rank(team *self, int rank, uint64_t stamp, bool *is_done,
                               collate_error *error) {
    const beat *last = &self->peers[rank].last;
    for (;;) {
        TRY(check_rank(self, rank, error));
        *is_done = last->state == DONE;
        if (*is_done || silence_of(self, rank) > self->patience)
            break;
        TRY(team_check(self, error));
        TRY(pause_briefly(self, error));
    }
    if (*is_done && last->stamp != stamp)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "rank %d has other inputs or options than rank 0, or sees other files. Every "
                    "rank needs the same command, and the inputs on a shared file system",
                    rank);
    return COLLATE_OK;
}

/* Only success takes the meeting's folder away. By then rank 0 may be at its next conversion. */
collate_status team_await_end(team *self, collate_error *error) {
    for (peer inviter = {.last.meeting = self->own.meeting};;) {
        look_at(&inviter, invitation_of(self).text);
        TRY(check_rank(self, 0, error));
        if (self->peers[0].is_gone)
            return COLLATE_OK;
        if (inviter.last.meeting != self->own.meeting)
            return FAIL(error, COLLATE_ERROR_STATE, "another conversion has begun in %s",
                        self->conversion->request.output);
        if (silence_of(self, 0) > self->conversion->call->settings->timeout)
            return FAIL(error, COLLATE_ERROR_STATE,
                        "rank 0 has stopped. Run the command again: the finished shards are kept");
        TRY(pause_briefly(self, error));
    }
}
