/* Whoever fetches a file has an flock on its unfinished copy, which the kernel ends with the
 * process. The others wait for as long as that copy grows. */
#include "io/copy_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache_folder.h"
#include "base/deadline.h"
#include "base/file.h"
#include "base/log.h"

enum { STALLED_COPY_SECONDS = 60, UNUSED_DAYS = 30 };

#define SUFFIX ".collate"
#define PART_SUFFIX ".collate-part"

typedef struct {
    const remote_folder *folder;
    const copy_request *request;
    int cache_fd;
    char name[64], part_name[64];
    int fd; /* of the copy, or -1 */
    int64_t written;
    bool is_cache_at_fault; /* for the failure, so that memory is worth a try */
} copier;

static void close_copy(copier *self) {
    if (self->fd >= 0)
        close(self->fd);
    self->fd = -1;
}

static collate_status blame_cache(copier *self, collate_status status) {
    self->is_cache_at_fault = status != COLLATE_OK;
    return status;
}

static collate_status append(void *context, const char *data, int64_t bytes, collate_error *error) {
    copier *self = context;
    self->written += bytes;
    return blame_cache(self, file_write_at(self->fd, data, bytes, self->written - bytes, error));
}

/* Wrong bytes get a second chance. */
static collate_status fetch(copier *self, collate_error *error) {
    const copy_request *request = self->request;
    for (int tries = 0; tries < 2; tries++) {
        self->written = 0;
        if (ftruncate(self->fd, 0) != 0)
            return blame_cache(self, FAIL_ERRNO(error, "cannot write"));
        TRY(remote_stream(self->folder, request->name, 0, request->key.bytes, append, self, error));
        if (request->is_sound(request->context, self->fd))
            return COLLATE_OK;
    }
    return FAIL(error, COLLATE_ERROR_DATA,
                "checksum mismatch: it is damaged, or was replaced while it was read");
}

static bool open_finished(copier *self) {
    int fd = openat(self->cache_fd, self->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    if (!self->request->is_sound(self->request->context, fd)) {
        close(fd);
        return false;
    }
    futimens(fd, NULL);
    close_copy(self);
    self->fd = fd;
    return true;
}

static collate_status await_lock(copier *self, collate_error *error) {
    deadline patience = deadline_in(STALLED_COPY_SECONDS);
    for (off_t seen = 0; flock(self->fd, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            return blame_cache(self, FAIL_ERRNO(error, "cannot lock a file"));
        TRY(cancel_check(NULL, error));
        off_t bytes = lseek(self->fd, 0, SEEK_END);
        if (bytes != seen)
            patience = deadline_in(STALLED_COPY_SECONDS);
        seen = bytes;
        if (!deadline_pause(&patience, CANCEL_SECONDS))
            return blame_cache(
                self, FAIL(error, COLLATE_ERROR_IO, "the process that fetches it has stalled"));
    }
    return COLLATE_OK;
}

/* The lock's last owner has renamed or removed the file, unless it was killed. */
static bool is_still_the_part(const copier *self) {
    struct stat own, named;
    return fstat(self->fd, &own) == 0 &&
           fstatat(self->cache_fd, self->part_name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           own.st_ino == named.st_ino;
}

static bool is_our_name(const char *name) {
    if (strspn(name, "0123456789abcdef") != 16 || name[16] != '-')
        return false;
    const char *rest = name + 17 + strspn(name + 17, "0123456789");
    return strcmp(rest, SUFFIX) == 0 || strcmp(rest, PART_SUFFIX) == 0;
}

static void remove_unused(const copier *self) {
    int fd = openat(self->cache_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    time_t oldest = time(NULL) - (time_t)UNUSED_DAYS * 24 * 3600;
    for (const struct dirent *each; folder && (each = readdir(folder));) {
        struct stat file;
        if (is_our_name(each->d_name) && strcmp(each->d_name, self->part_name) != 0 &&
            fstatat(fd, each->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file.st_mode) &&
            file.st_mtime < oldest)
            unlinkat(fd, each->d_name, 0);
    }
    if (folder)
        closedir(folder);
    else if (fd >= 0)
        close(fd);
}

/* With the lock held. A map of the copy would keep that, so it is ended here. */
static collate_status fetch_for_all(copier *self, collate_error *error) {
    remove_unused(self);
    collate_status status = fetch(self, error);
    if (status != COLLATE_OK ||
        renameat(self->cache_fd, self->part_name, self->cache_fd, self->name) != 0)
        unlinkat(self->cache_fd, self->part_name, 0);
    flock(self->fd, LOCK_UN);
    return status;
}

static collate_status open_in_cache(copier *self, collate_error *error) {
    while (!open_finished(self)) {
        close_copy(self);
        self->fd = openat(self->cache_fd, self->part_name,
                          O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0666);
        if (self->fd < 0)
            return blame_cache(self, FAIL_ERRNO(error, "cannot write"));
        TRY(await_lock(self, error));
        if (!is_still_the_part(self))
            continue;
        if (!open_finished(self))
            return fetch_for_all(self, error);
        unlinkat(self->cache_fd, self->part_name, 0);
        break;
    }
    return COLLATE_OK;
}

static collate_status open_in_folder(copier *self, const char *cache_dir, collate_error *error) {
    char *path;
    TRY(blame_cache(self, cache_folder(cache_dir, "remote", &path, error)));
    self->cache_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    collate_status status = self->cache_fd < 0 ? blame_cache(self, FAIL_ERRNO(error, "cannot open"))
                                               : open_in_cache(self, error);
    if (self->is_cache_at_fault)
        error_prefix(error, "%s", path);
    if (self->cache_fd >= 0)
        close(self->cache_fd);
    free(path);
    return status;
}

collate_status copy_cache_open(const remote_folder *folder, const copy_request *request,
                               const char *cache_dir, int *fd, collate_error *error) {
    copier self = {folder, request, .fd = -1};
    cache_key key = request->key;
    snprintf(self.name, sizeof self.name, "%016" PRIx64 "-%" PRId64 SUFFIX, key.checksum,
             key.bytes);
    snprintf(self.part_name, sizeof self.part_name, "%016" PRIx64 "-%" PRId64 PART_SUFFIX,
             key.checksum, key.bytes);
    collate_error failure;
    collate_status status = open_in_folder(&self, cache_dir, &failure);
    if (self.is_cache_at_fault) {
        log_message(COLLATE_LOG_WARNING, "%s. This process keeps its own %s in memory.",
                    failure.message, request->name);
        close_copy(&self);
        self.fd = memfd_create(request->name, MFD_CLOEXEC);
        status = self.fd < 0 ? FAIL_ERRNO(&failure, "cannot keep a copy") : fetch(&self, &failure);
    }
    if (status != COLLATE_OK) {
        close_copy(&self);
        return FAIL(error, status, "%s", failure.message);
    }
    *fd = self.fd;
    return COLLATE_OK;
}
