#include "base/spool.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"

/* A walk maps gigabytes a second, so the pause is short. It grows with the number of maps, so that
 * thousands of them still take a small share of a core. */
enum { SWEEP_MICROSECONDS = 2000, REGION_MICROSECONDS = 5 };

typedef struct region {
    struct region *next;
    char *memory;
    size_t bytes;
    int fd; /* -1 once it is settled */
    bool is_borrowed;
} region;

struct spool {
    char *folder;
    pid_t process;
    pthread_mutex_t lock; /* of the regions */
    region *regions;
    pthread_t sweeper;
    bool has_sweeper;
    atomic_bool is_stopping;
    collate_error failure; /* the latest of spool_resize */
};

collate_status spool_create(const char *folder, spool **out, collate_error *error) {
    spool *self = calloc(1, sizeof *self);
    char *copy = strdup(folder);
    if (!self || !copy) {
        free(self);
        free(copy);
        return FAIL_MEMORY(error);
    }
    *self = (spool){copy, getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = self;
    return COLLATE_OK;
}

/* The pages of a shared map keep their content, in the page cache or on the disk. */
static void *sweep(void *argument) {
    spool *self = argument;
    while (!self->is_stopping) {
        useconds_t pause = SWEEP_MICROSECONDS;
        pthread_mutex_lock(&self->lock);
        for (const region *each = self->regions; each; each = each->next) {
            if (each->memory)
                (void)madvise(each->memory, each->bytes, MADV_DONTNEED);
            pause += REGION_MICROSECONDS;
        }
        pthread_mutex_unlock(&self->lock);
        usleep(pause);
    }
    return NULL;
}

static region **link_to(spool *self, const char *memory) {
    region **link = &self->regions;
    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    return link;
}

static void remove_region(region **link) {
    region *removed = *link;
    *link = removed->next;
    if (removed->memory && !removed->is_borrowed)
        munmap(removed->memory, removed->bytes);
    if (removed->fd >= 0)
        close(removed->fd);
    free(removed);
}

static collate_status start_sweeper(spool *self, collate_error *error) {
    if (!self->has_sweeper)
        TRY(thread_start(&self->sweeper, sweep, self, error));
    self->has_sweeper = true;
    return COLLATE_OK;
}

static collate_status add_region(spool *self, region **link, collate_error *error) {
    TRY(start_sweeper(self, error));
    char *path;
    region *added = calloc(1, sizeof *added);
    if (!added || asprintf(&path, "%s/.collate-spool-XXXXXX", self->folder) < 0) {
        free(added);
        return FAIL_MEMORY(error);
    }
    added->fd = mkostemp(path, O_CLOEXEC);
    int code = errno;
    if (added->fd >= 0)
        unlink(path);
    free(path);
    *link = added;
    errno = code;
    return added->fd < 0 ? FAIL_ERRNO(error, "cannot write in %s", self->folder) : COLLATE_OK;
}

/* The blocks are taken first, since a map's only way to say that the disk is full is SIGBUS. */
static collate_status grow(const spool *self, region *grown, size_t bytes, collate_error *error) {
    errno = posix_fallocate(grown->fd, (off_t)grown->bytes, (off_t)(bytes - grown->bytes));
    if (errno != 0)
        return FAIL_ERRNO(error, "cannot write in %s", self->folder);
    void *memory = grown->memory
                       ? mremap(grown->memory, grown->bytes, bytes, MREMAP_MAYMOVE)
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, grown->fd, 0);
    if (memory == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot map a file in %s", self->folder);
    grown->memory = memory;
    grown->bytes = bytes;
    return COLLATE_OK;
}

collate_status spool_resize(spool *self, char **memory, int64_t bytes, collate_error *error) {
    pthread_mutex_lock(&self->lock);
    region **link = link_to(self, *memory);
    collate_status status = *link ? COLLATE_OK : add_region(self, link, &self->failure);
    if (status == COLLATE_OK)
        status = grow(self, *link, (size_t)bytes, &self->failure);
    if (status != COLLATE_OK && error)
        *error = self->failure;
    if (status == COLLATE_OK)
        *memory = (*link)->memory;
    else if (*link && !*memory)
        remove_region(link);
    pthread_mutex_unlock(&self->lock);
    return status;
}

collate_status spool_check(const spool *self, collate_error *error) {
    if (!self || self->failure.status == COLLATE_OK)
        return COLLATE_OK;
    return FAIL(error, self->failure.status, "%s", self->failure.message);
}

void spool_settle(spool *self, const char *memory) {
    pthread_mutex_lock(&self->lock);
    region *settled = *link_to(self, memory);
    close(settled->fd);
    settled->fd = -1;
    pthread_mutex_unlock(&self->lock);
}

collate_status spool_watch(spool *self, const char *map, int64_t bytes, collate_error *error) {
    region *added = malloc(sizeof *added);
    if (!added)
        return FAIL_MEMORY(error);
    pthread_mutex_lock(&self->lock);
    *added = (region){self->regions, (char *)map, (size_t)bytes, -1, true};
    self->regions = added;
    collate_status status = start_sweeper(self, error);
    pthread_mutex_unlock(&self->lock);
    return status;
}

/* A forked child has no sweeper, and may have got the lock while that held it. */
void spool_release(spool *self, const char *memory) {
    if (self->process != getpid())
        return;
    pthread_mutex_lock(&self->lock);
    region **link = link_to(self, memory);
    if (*link)
        remove_region(link);
    pthread_mutex_unlock(&self->lock);
}

void spool_destroy(spool *self) {
    if (!self)
        return;
    self->is_stopping = true;
    if (self->has_sweeper && self->process == getpid())
        pthread_join(self->sweeper, NULL);
    while (self->regions)
        remove_region(&self->regions);
    free(self->folder);
    free(self);
}
