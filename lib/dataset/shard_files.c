#include "dataset/shard_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_MAPS = 16384 }; /* a quarter of Linux's default limit */

enum { CLOSED, CLAIMED, KEPT };

struct shard_file {
    atomic_int state; /* `handle` is readable once it is KEPT */
    shard_handle handle;
};

/* Over all datasets, since the limits are the process's. */
static atomic_long kept_fds, kept_maps;

collate_status shard_files_create(collate_dataset *dataset, collate_error *error) {
    dataset->shard_files = calloc((size_t)dataset->summary.shards, sizeof *dataset->shard_files);
    return dataset->shard_files ? COLLATE_OK : FAIL_MEMORY(error);
}

void shard_files_destroy(collate_dataset *dataset) {
    for (int64_t i = 0; dataset->shard_files && i < dataset->summary.shards; i++) {
        struct shard_file *file = &dataset->shard_files[i];
        if (file->state != KEPT)
            continue;
        if (file->handle.map) {
            file_map_close(&(file_map){file->handle.map, file->handle.map_bytes});
            kept_maps--;
        } else {
            close(file->handle.fd);
            kept_fds--;
        }
    }
    free(dataset->shard_files);
}

/* The folder's own handle can go stale too. O_NONBLOCK, or a pipe would hang the open. */
static int open_in_folder(const collate_dataset *dataset, const char *name) {
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK, fd = openat(dataset->folder_fd, name, flags);
    if (fd >= 0 || errno != ESTALE || !dataset->real_path)
        return fd;
    char path[PATH_MAX + sizeof(shard_name)];
    snprintf(path, sizeof path, "%s/%s", dataset->real_path, name);
    return open(path, flags);
}

collate_status shard_open(const collate_dataset *dataset, int64_t shard, int *fd,
                          collate_error *error) {
    *fd = open_in_folder(dataset, format_shard_name(shard).text);
    if (*fd < 0 && (errno == EMFILE || errno == ENFILE)) /* no fault of a record, to be skipped */
        return FAIL(error, COLLATE_ERROR_MEMORY,
                    "cannot open: too many files are open (ulimit -n)");
    if (*fd < 0)
        return FAIL_ERRNO(error, "cannot open");
    format_header header;
    collate_status status = format_read_header(*fd, FORMAT_SHARD_MAGIC, &header, error);
    if (status == COLLATE_OK && header.checksum != dataset->shard_checksums[shard])
        status = FAIL(error, COLLATE_ERROR_DATA,
                      "it is not the shard that the index describes: it was replaced or damaged");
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
static bool try_to_keep(const collate_dataset *dataset, shard_handle *handle) {
    if (dataset->use_mmap && take_one(&kept_maps, MOST_MAPS)) {
        file_map map;
        if (file_map_open(handle->fd, &map, NULL) == COLLATE_OK && map.data) {
            close(handle->fd);
            *handle = (shard_handle){map.data, map.bytes, -1, true};
            return true;
        }
        kept_maps--;
    }
    handle->is_kept = take_one(&kept_fds, fd_allowance());
    return handle->is_kept;
}

collate_status shard_files_get(const collate_dataset *dataset, int64_t shard, shard_handle *handle,
                               collate_error *error) {
    struct shard_file *file = &dataset->shard_files[shard];
    if (atomic_load_explicit(&file->state, memory_order_acquire) == KEPT) {
        *handle = file->handle;
        return COLLATE_OK;
    }
    *handle = (shard_handle){0};
    TRY(shard_open(dataset, shard, &handle->fd, error));
    int closed = CLOSED;
    if (atomic_compare_exchange_strong(&file->state, &closed, CLAIMED)) {
        bool kept = try_to_keep(dataset, handle);
        file->handle = *handle;
        atomic_store_explicit(&file->state, kept ? KEPT : CLOSED, memory_order_release);
    }
    return COLLATE_OK;
}

collate_status shard_files_reopen(const collate_dataset *dataset, int64_t shard,
                                  collate_error *error) {
    const struct shard_file *file = &dataset->shard_files[shard];
    if (atomic_load_explicit(&file->state, memory_order_acquire) != KEPT || file->handle.map)
        return COLLATE_OK;
    int fresh;
    TRY(shard_open(dataset, shard, &fresh, error));
    collate_status status = file_renew(file->handle.fd, fresh, error);
    close(fresh);
    return status;
}
