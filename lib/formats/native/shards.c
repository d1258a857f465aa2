/* The source's functions, and the shards that it keeps open or mapped for all of its readers.
 *
 * A shard is opened at its first read and then kept, until the process has used up its allowance.
 * Nothing is evicted: under shuffled reads, one set of open shards is as good as another. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "dataset/verify.h"
#include "formats/native/places.h"

enum { MOST_MAPS = 16384 };          /* a quarter of Linux's default limit */
enum { VERIFIED_BYTES = 128 << 10 }; /* at a time */

enum { CLOSED, CLAIMED, KEPT };

struct shard_file {
    atomic_int state; /* `file` is readable once it is KEPT */
    io_file file;
};

/* Over all datasets, since the limits are the process's. */
static atomic_long kept_fds, kept_maps;

static const native_source *native_of(const source *head) {
    return (const native_source *)head;
}

static bool recognises(const struct stat *file) {
    return S_ISDIR(file->st_mode);
}

static collate_status open_source(source *head, const settings *settings, collate_error *error) {
    native_source *self = (native_source *)head;
    self->use_mmap = settings->io == IO_MMAP;
    self->folder_fd = open(head->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self->folder_fd < 0)
        return FAIL_ERRNO(error, "cannot open the dataset %s", head->path);
    TRY(index_read(self, error));
    self->shard_files = calloc((size_t)head->summary.shards + 1, sizeof *self->shard_files);
    return self->shard_files ? COLLATE_OK : FAIL_MEMORY(error);
}

static void close_source(source *head) {
    native_source *self = (native_source *)head;
    for (int64_t i = 0; self->shard_files && i < head->summary.shards; i++) {
        io_file *file = &self->shard_files[i].file;
        if (self->shard_files[i].state != KEPT)
            continue;
        if (file->type->lends)
            kept_maps--;
        else
            kept_fds--;
        file->type->close(file);
    }
    free(self->shard_files);
    index_close(self);
    if (self->folder_fd >= 0)
        close(self->folder_fd);
}

/* The folder's own handle can go stale too. O_NONBLOCK, or a pipe would hang the open. */
static int open_in_folder(const native_source *self, const char *name) {
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK, fd = openat(self->folder_fd, name, flags);
    if (fd >= 0 || errno != ESTALE)
        return fd;
    char path[PATH_MAX + sizeof(shard_name)];
    snprintf(path, sizeof path, "%s/%s", self->head.real_path, name);
    return open(path, flags);
}

static collate_status refuse_open(collate_error *error) {
    if (errno == EMFILE || errno == ENFILE) /* no fault of a record, to be skipped */
        return FAIL(error, COLLATE_ERROR_MEMORY,
                    "cannot open: too many files are open (ulimit -n)");
    return FAIL_ERRNO(error, "cannot open");
}

/* There can be one for each record, so none is kept. */
static collate_status open_link(const native_source *self, int64_t file, io_file *opened,
                                collate_error *error) {
    int64_t size;
    const char *path = places_link_path(self, file, &size);
    TRY(guard_check(self->head.guard, error));
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return refuse_open(error);
    int64_t found = lseek(fd, 0, SEEK_END);
    if (found == size) {
        *opened = io_local_file(fd);
        return COLLATE_OK;
    }
    close(fd);
    return FAIL(error, COLLATE_ERROR_DATA,
                "the file has changed since it was indexed: it has %" PRId64 " bytes, not %" PRId64,
                found, size);
}

collate_status shard_check_identity(const native_source *self, int64_t shard,
                                    const format_header *header, collate_error *error) {
    if (header->checksum == self->shard_checksums[shard])
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "it is not the shard that the index describes: it was replaced or damaged");
}

/* Opens a shard for the caller alone, once its header shows that it is the index's. */
static collate_status open_shard(const native_source *self, int64_t shard, int *fd,
                                 collate_error *error) {
    *fd = open_in_folder(self, format_shard_name(shard).text);
    if (*fd < 0)
        return refuse_open(error);
    format_header header;
    collate_status status = format_read_header(*fd, FORMAT_SHARD_MAGIC, &header, error);
    if (status == COLLATE_OK)
        status = shard_check_identity(self, shard, &header, error);
    if (status != COLLATE_OK)
        close(*fd);
    return status;
}

static bool take_one(atomic_long *kept, int64_t allowance) {
    if (atomic_fetch_add(kept, 1) < allowance)
        return true;
    atomic_fetch_sub(kept, 1);
    return false;
}

/* The program around us needs most of the descriptors. */
static int64_t fd_allowance(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return 0;
    return limit.rlim_cur > INT32_MAX ? INT32_MAX : (int64_t)limit.rlim_cur / 4;
}

/* A shard that cannot be mapped is read instead. */
static bool try_to_keep(const native_source *self, io_file *file) {
    if (self->use_mmap && take_one(&kept_maps, MOST_MAPS)) {
        int fd = file->fd;
        if (io_local_map(file)) {
            close(fd);
            return true;
        }
        kept_maps--;
    }
    return take_one(&kept_fds, fd_allowance());
}

static bool is_kept(const struct shard_file *shard) {
    return atomic_load_explicit(&shard->state, memory_order_acquire) == KEPT;
}

static const io_file *find_shared(const source *head, int64_t shard) {
    if (shard < 0)
        return NULL;
    const struct shard_file *kept = &native_of(head)->shard_files[shard];
    return is_kept(kept) ? &kept->file : NULL;
}

static collate_status open_file(const source *head, int64_t shard, io_file *opened, bool *is_shared,
                                collate_error *error) {
    *is_shared = false;
    if (shard < 0)
        return open_link(native_of(head), shard, opened, error);
    struct shard_file *kept = &native_of(head)->shard_files[shard];
    *is_shared = is_kept(kept);
    if (*is_shared) {
        *opened = kept->file;
        return COLLATE_OK;
    }
    int fd, closed = CLOSED;
    TRY(open_shard(native_of(head), shard, &fd, error));
    *opened = io_local_file(fd);
    if (atomic_compare_exchange_strong(&kept->state, &closed, CLAIMED)) {
        *is_shared = try_to_keep(native_of(head), opened);
        kept->file = *opened;
        atomic_store_explicit(&kept->state, *is_shared ? KEPT : CLOSED, memory_order_release);
    }
    return COLLATE_OK;
}

static collate_status reopen_file(const source *head, int64_t shard, collate_error *error) {
    const io_file *shared = find_shared(head, shard);
    if (!shared || shared->type->lends)
        return COLLATE_OK;
    int fresh;
    TRY(open_shard(native_of(head), shard, &fresh, error));
    collate_status status = file_renew(shared->fd, fresh, error);
    close(fresh);
    return status;
}

static void name_file(const source *head, int64_t shard, collate_error *error) {
    int64_t size;
    if (shard < 0)
        error_prefix(error, "%s", places_link_path(native_of(head), shard, &size));
    else
        error_prefix(error, "%s/%s", head->path, format_shard_name(shard).text);
}

/* By reads rather than a map: a failing disk must give a message, not SIGBUS. */
static collate_status check_file(int fd, char *room, collate_error *error) {
    format_header header;
    TRY(format_read_header(fd, FORMAT_SHARD_MAGIC, &header, error));
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (int64_t at = FORMAT_HEADER_BYTES; at < header.bytes; at += VERIFIED_BYTES) {
        int64_t bytes = size_min(VERIFIED_BYTES, header.bytes - at);
        TRY(file_read_at(fd, room, bytes, at, error));
        XXH3_64bits_update(&state, room, (size_t)bytes);
    }
    if (XXH3_64bits_digest(&state) != header.checksum)
        return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    return COLLATE_OK;
}

static collate_status check_shard(const native_source *self, int64_t shard, bool *is_opened,
                                  collate_error *error) {
    int fd;
    TRY(open_shard(self, shard, &fd, error));
    *is_opened = true;
    char *room = malloc(VERIFIED_BYTES);
    collate_status status = room ? check_file(fd, room, error) : FAIL_MEMORY(error);
    free(room);
    close(fd);
    return status;
}

/* A disk that fails at one shard may well give the next. A server that fails has had its time. */
static bool is_damage(const source *head, collate_status status) {
    if (head->type->reads_urls)
        return error_is_damage(status);
    return status != COLLATE_ERROR_MEMORY;
}

collate_status shards_verify(const native_source *self, shard_check_fn check,
                             collate_damage_fn report, void *context, collate_error *error) {
    const source *head = &self->head;
    TRY(index_verify(self, error));
    bool *suspects = calloc((size_t)head->summary.shards + 1, sizeof *suspects);
    if (!suspects)
        return FAIL_MEMORY(error);
    int64_t shards = 0, linked = 0;
    for (int64_t shard = 0; shard < head->summary.shards; shard++) {
        collate_error failure;
        collate_status status = check(self, shard, &suspects[shard], &failure);
        if (status == COLLATE_OK) {
            suspects[shard] = false;
            continue;
        }
        name_file(head, shard, &failure);
        if (!is_damage(head, status)) {
            free(suspects);
            return FAIL(error, status, "%s", failure.message);
        }
        shards++;
        if (report)
            report(context, failure.message);
    }
    if (self->links.count > 0 || (shards && report))
        linked = verify_records(head, suspects, report, context);
    free(suspects);
    TRY(source_check(head, error));
    if (shards)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: %" PRId64 " of %" PRId64 " shards are damaged or missing. Restore them "
                    "from a copy, or convert the data again.",
                    head->path, shards, head->summary.shards);
    if (linked)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: the audio files of %" PRId64 " values have changed or are missing. "
                    "Restore them, or make the index again.",
                    head->path, linked);
    return COLLATE_OK;
}

static collate_status verify(const source *head, collate_damage_fn report, void *context,
                             collate_error *error) {
    return shards_verify(native_of(head), check_shard, report, context, error);
}

const source_type native_source_type = {.size = sizeof(native_source),
                                        .recognises = recognises,
                                        .open = open_source,
                                        .close = close_source,
                                        .locate = places_locate,
                                        .open_file = open_file,
                                        .find_shared = find_shared,
                                        .reopen_file = reopen_file,
                                        .name_file = name_file,
                                        .verify = verify};
