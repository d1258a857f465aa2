/* A count that processes shared would be wrong after a kill. So each keeps its own for every one of
 * the 256 subfolders, and counts them again in turn as it writes, which shows it what the others
 * have added.
 *
 * Under shuffled reads one set of entries is as good as another. So only those that nobody has used
 * since the cache was opened make room for new ones. */
#include "io/record_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/cache_folder.h"
#include "base/file.h"
#include "base/log.h"
#include "base/size.h"

enum {
    BINS = 256,
    ROUNDS = 64, /* through all the bins, in the time that one process takes to fill the cache */
    DISK_BLOCK_BYTES = 4096
};

struct record_cache {
    char *path;
    int fd;
    int64_t most_bytes;
    struct timespec opened;
    atomic_bool is_full, is_off;
    /* Under the lock: */
    record_cache *next;
    int users;
    int64_t bin_bytes[BINS], total_bytes;
    bool is_all_in_use[BINS];
    int hand;                /* the bin that is counted next */
    int64_t uncounted_bytes; /* offered since the hand moved; each stride of them moves it again */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static record_cache *caches;
static collate_error unreported;
static atomic_bool has_unreported;

/* ---- Names ----------------------------------------------------------------------------------- */

typedef struct {
    char text[96];
} entry_path;

static int bin_of(cache_key key) {
    return (int)(key.checksum >> 56);
}

static entry_path path_of_bin(int bin) {
    entry_path path;
    snprintf(path.text, sizeof path.text, "%02x", bin);
    return path;
}

static entry_path path_of(cache_key key, const char *suffix) {
    entry_path path;
    snprintf(path.text, sizeof path.text, "%02x/%016" PRIx64 "-%" PRId64 ".collate%s", bin_of(key),
             key.checksum, key.bytes, suffix);
    return path;
}

/* The room on the disk of an entry, or of one that was never finished. 0 for any other file. */
static int64_t room_of(const struct dirent *file, int bin) {
    const char *name = file->d_name;
    if ((file->d_type != DT_REG && file->d_type != DT_UNKNOWN) ||
        strspn(name, "0123456789abcdef") != 16 || name[16] != '-' ||
        strncmp(name, path_of_bin(bin).text, 2) != 0)
        return 0;
    size_t digits = strspn(name + 17, "0123456789");
    const char *rest = name + 17 + digits;
    if (digits == 0 || digits > 9 || strncmp(rest, ".collate", 8) != 0)
        return 0;
    rest += 8;
    if (*rest && (strncmp(rest, "-part", 5) != 0 || rest[5 + strspn(rest + 5, "0123456789")]))
        return 0;
    return size_round_up(strtoll(name + 17, NULL, 10), DISK_BLOCK_BYTES);
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void leave_lock(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void keep_lock_from_children(void) {
    pthread_atfork(take_lock, leave_lock, leave_lock);
}

static int64_t stride_of(const record_cache *self) {
    return size_max(self->most_bytes / ROUNDS / BINS, 1);
}

/* Takes `path` over. */
static collate_status add_cache(char *path, int64_t most_bytes, record_cache **out,
                                collate_error *error) {
    record_cache *self = malloc(sizeof *self);
    int fd = self ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0) {
        collate_status status = FAIL_ERRNO(error, "cannot use the cache folder %s", path);
        free(self);
        free(path);
        return status;
    }
    *self = (record_cache){path, fd, most_bytes, .next = caches, .users = 1};
    self->uncounted_bytes = BINS * stride_of(self);
    clock_gettime(CLOCK_REALTIME_COARSE, &self->opened); /* the clock that files go by */
    *out = caches = self;
    return COLLATE_OK;
}

collate_status record_cache_open(const char *cache_dir, int64_t most_bytes, record_cache **out,
                                 collate_error *error) {
    char *path;
    collate_error failure;
    collate_status status = cache_folder(cache_dir, "records", &path, &failure);
    if (status == COLLATE_ERROR_IO && (errno == ENOSPC || errno == EDQUOT)) {
        log_message(COLLATE_LOG_WARNING, "%s. Remote records are not cached.", failure.message);
        return COLLATE_OK;
    }
    if (status != COLLATE_OK)
        return FAIL(error, status, "%s", failure.message);
    take_lock();
    record_cache *found = caches;
    while (found && (found->most_bytes != most_bytes || strcmp(found->path, path) != 0))
        found = found->next;
    if (found) {
        found->users++;
        *out = found;
        free(path);
    } else {
        status = add_cache(path, most_bytes, out, error);
    }
    leave_lock();
    return status;
}

void record_cache_close(record_cache *self) {
    if (!self)
        return;
    take_lock();
    if (--self->users == 0) {
        record_cache **link = &caches;
        while (*link != self)
            link = &(*link)->next;
        *link = self->next;
        close(self->fd);
        free(self->path);
        free(self);
    }
    leave_lock();
}

/* ---- Reading --------------------------------------------------------------------------------- */

static bool is_unused(const record_cache *self, const struct stat *file) {
    if (file->st_mtim.tv_sec != self->opened.tv_sec)
        return file->st_mtim.tv_sec < self->opened.tv_sec;
    return file->st_mtim.tv_nsec < self->opened.tv_nsec;
}

static int open_entry(const record_cache *self, cache_key key) {
    return openat(self->fd, path_of(key, "").text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
}

bool record_cache_expect(record_cache *self, cache_key key, int64_t offset, int64_t bytes) {
    int fd = open_entry(self, key);
    if (fd < 0)
        return false;
    struct stat file;
    if (fstat(fd, &file) == 0 && is_unused(self, &file))
        futimens(fd, NULL);
    (void)posix_fadvise(fd, offset, bytes, POSIX_FADV_WILLNEED);
    close(fd);
    return true;
}

bool record_cache_read(record_cache *self, cache_key key, int64_t offset, int64_t bytes,
                       char *into) {
    int fd = open_entry(self, key);
    if (fd < 0)
        return false;
    bool is_read = file_read_at(fd, into, bytes, offset, NULL) == COLLATE_OK;
    close(fd);
    return is_read;
}

void record_cache_remove(record_cache *self, cache_key key) {
    if (unlinkat(self->fd, path_of(key, "").text, 0) == 0)
        self->is_full = false;
}

/* ---- Making room ----------------------------------------------------------------------------- */

/* Counts a bin again, and removes entries until `excess` bytes are gone. */
static void count_bin(record_cache *self, int bin, int64_t excess, bool spares_used) {
    int fd =
        openat(self->fd, path_of_bin(bin).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int64_t bytes = 0;
    for (const struct dirent *each; folder && (each = readdir(folder));) {
        int64_t room = room_of(each, bin);
        struct stat file;
        if (room > 0 && excess > 0 && fstatat(fd, each->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(file.st_mode) && (!spares_used || is_unused(self, &file)) &&
            unlinkat(fd, each->d_name, 0) == 0)
            excess -= room;
        else
            bytes += room;
    }
    if (folder)
        closedir(folder);
    else if (fd >= 0)
        close(fd);
    self->is_all_in_use[bin] |= excess > 0;
    self->total_bytes += bytes - self->bin_bytes[bin];
    self->bin_bytes[bin] = bytes;
}

/* A stride more than is needed, so that a large bin is not gone through for every entry. */
static void trim(record_cache *self, int64_t goal, bool spares_used) {
    for (int i = 0; i < BINS && self->total_bytes > goal; i++) {
        int bin = (self->hand + i) % BINS;
        if (self->bin_bytes[bin] > 0 && !(spares_used && self->is_all_in_use[bin]))
            count_bin(self, bin, self->total_bytes - goal + stride_of(self), spares_used);
    }
}

static bool take_room(record_cache *self, cache_key key) {
    int64_t room = size_round_up(key.bytes, DISK_BLOCK_BYTES), stride = stride_of(self);
    if (room > self->most_bytes)
        return false;
    take_lock();
    self->uncounted_bytes += room;
    for (int64_t turns = size_min(self->uncounted_bytes / stride, BINS); turns > 0; turns--) {
        count_bin(self, self->hand, 0, true);
        self->hand = (self->hand + 1) % BINS;
    }
    self->uncounted_bytes %= stride;
    trim(self, self->most_bytes - room, true);
    trim(self, self->most_bytes, false); /* others have taken the same room */
    bool fits = self->total_bytes + room <= self->most_bytes;
    if (fits) {
        self->total_bytes += room;
        self->bin_bytes[bin_of(key)] += room;
    }
    leave_lock();
    return fits;
}

/* ---- Writing --------------------------------------------------------------------------------- */

bool record_cache_has_room(const record_cache *self) {
    return !self->is_full && !self->is_off;
}

/* The whole folder may have been deleted since it was opened. */
static void make_bin(const record_cache *self, int bin) {
    char *path;
    struct stat before;
    if (mkdirat(self->fd, path_of_bin(bin).text, 0777) == 0 || errno != ENOENT ||
        fstat(self->fd, &before) != 0 || cache_folder(self->path, "", &path, NULL) != COLLATE_OK)
        return;
    chmod(path, before.st_mode & ALLPERMS);
    int fresh = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(path);
    if (fresh < 0)
        return;
    if (file_renew(self->fd, fresh, NULL) == COLLATE_OK)
        mkdirat(self->fd, path_of_bin(bin).text, 0777);
    close(fresh);
}

/* A part that is there already is a killed writer's, or one's in another container. */
static collate_status write_entry(const record_cache *self, cache_key key, const char *data,
                                  collate_error *error) {
    char suffix[32];
    snprintf(suffix, sizeof suffix, "-part%d", (int)gettid());
    entry_path part = path_of(key, suffix);
    make_bin(self, bin_of(key));
    int fd = openat(self->fd, part.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && (errno == EEXIST || errno == EMFILE || errno == ENOENT))
        return COLLATE_OK;
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot write");
    collate_status status = file_write_at(fd, data, key.bytes, 0, error);
    if (close(fd) != 0 && status == COLLATE_OK)
        status = FAIL_ERRNO(error, "cannot write");
    if (status != COLLATE_OK || renameat(self->fd, part.text, self->fd, path_of(key, "").text) != 0)
        unlinkat(self->fd, part.text, 0);
    return status;
}

void record_cache_offer(record_cache *self, cache_key key, const char *data) {
    if (self->is_off)
        return;
    bool fits = take_room(self, key);
    self->is_full = !fits;
    collate_error error;
    if (!fits || write_entry(self, key, data, &error) == COLLATE_OK ||
        atomic_exchange(&self->is_off, true))
        return;
    error_prefix(&error, "the cache in %s takes no more records", self->path);
    take_lock();
    unreported = error;
    has_unreported = true;
    leave_lock();
}

void record_cache_report(void) {
    if (!has_unreported || !atomic_exchange(&has_unreported, false))
        return;
    take_lock();
    collate_error error = unreported;
    leave_lock();
    log_message(COLLATE_LOG_WARNING, "%s", error.message);
}
