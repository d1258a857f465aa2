#include "dataset/staging.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataset/format.h"

#define STAGING_NAME ".collate-partial"
#define LOCK_NAME "lock"

static staged_path join(const char *folder, const char *middle, const char *name) {
    staged_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder, middle, name);
    return path;
}

staged_path staging_path(const staging *staging, const char *name) {
    return join(staging->folder, STAGING_NAME "/", name);
}

static collate_status make_folders(const char *folder, bool *made, collate_error *error) {
    char path[PATH_MAX];
    if (!*folder || strlen(folder) >= sizeof path)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the output folder's name is empty or too long");
    for (size_t end = 1; end <= strlen(folder); end++) {
        if (folder[end] != '/' && folder[end] != '\0')
            continue;
        snprintf(path, sizeof path, "%.*s", (int)end, folder);
        if (access(path, F_OK) == 0)
            continue;
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot create the folder %s", path);
        *made = true;
    }
    return COLLATE_OK;
}

/* Shards beside a staging folder, with no index, are what a kill during a commit leaves. */
static collate_status check_empty(const char *folder, collate_error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL_ERRNO(error, "%s", folder);
    bool interrupted = false, shards = false, others = false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, STAGING_NAME) == 0)
            interrupted = true;
        else if (format_is_shard_name(entry->d_name))
            shards = true;
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            others = true;
    }
    closedir(listing);
    if (others || (shards && !interrupted))
        return FAIL(error, COLLATE_ERROR_EXISTS,
                    "%s is not empty. Choose another folder, or set overwrite (--overwrite) to "
                    "replace its dataset.",
                    folder);
    return COLLATE_OK;
}

/* Only names of the format are ever removed. The index goes first, so that nothing opens. */
static collate_status remove_dataset(const char *folder, collate_error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL_ERRNO(error, "%s", folder);
    collate_status status = COLLATE_OK;
    if (unlinkat(dirfd(listing), FORMAT_INDEX_NAME, 0) != 0 && errno != ENOENT)
        status = FAIL_ERRNO(error, "cannot remove %s/" FORMAT_INDEX_NAME, folder);
    for (const struct dirent *entry; status == COLLATE_OK && (entry = readdir(listing));)
        if (format_is_shard_name(entry->d_name) && unlinkat(dirfd(listing), entry->d_name, 0) != 0)
            status = FAIL_ERRNO(error, "cannot remove %s/%s", folder, entry->d_name);
    closedir(listing);
    return status;
}

static collate_status take_lock(staging *staging, collate_error *error) {
    if (mkdir(staging_path(staging, "").text, 0777) != 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot write in %s", staging->folder);
    int fd = open(staging_path(staging, LOCK_NAME).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot write in %s", staging->folder);
    /* A file system without locks fails in another way, and goes unguarded. */
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(fd);
        return FAIL(error, COLLATE_ERROR_EXISTS, "another writer is making a dataset in %s",
                    staging->folder);
    }
    staging->lock_fd = fd;
    staging->process = getpid();
    return COLLATE_OK;
}

collate_status staging_open(staging *staging, const char *folder, bool overwrite,
                            collate_error *error) {
    staging->lock_fd = -1;
    staging->made_folder = false;
    TRY(make_folders(folder, &staging->made_folder, error));
    if (!realpath(folder, staging->folder))
        return FAIL_ERRNO(error, "%s", folder);
    if (!overwrite)
        TRY(check_empty(folder, error));
    TRY(take_lock(staging, error));
    if (!overwrite) {
        TRY(check_empty(folder, error)); /* another writer may have finished meanwhile */
        /* What a kill left goes now: closing removes the folder that shows it to be left over. */
        TRY(remove_dataset(folder, error));
    }
    return remove_dataset(staging_path(staging, "").text, error);
}

static collate_status sync_path(const char *path, collate_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, "%s", path);
    /* Some file systems cannot sync a folder, and say EINVAL. */
    collate_status status = fsync(fd) != 0 && errno != EINVAL
                                ? FAIL_ERRNO(error, "%s: cannot write", path)
                                : COLLATE_OK;
    close(fd);
    return status;
}

static collate_status move_in(const staging *staging, const char *name, collate_error *error) {
    staged_path destination = join(staging->folder, "", name);
    if (rename(staging_path(staging, name).text, destination.text) != 0)
        return FAIL_ERRNO(error, "cannot put %s in place", destination.text);
    return COLLATE_OK;
}

collate_status staging_commit(staging *staging, int64_t shard_count, collate_error *error) {
    for (int64_t i = 0; i < shard_count; i++)
        TRY(sync_path(staging_path(staging, format_shard_name(i).text).text, error));
    TRY(sync_path(staging_path(staging, FORMAT_INDEX_NAME).text, error));

    TRY(remove_dataset(staging->folder, error));
    for (int64_t i = 0; i < shard_count; i++)
        TRY(move_in(staging, format_shard_name(i).text, error));
    TRY(sync_path(staging->folder, error));
    TRY(move_in(staging, FORMAT_INDEX_NAME, error));
    return sync_path(staging->folder, error);
}

void staging_close(staging *staging) {
    if (staging->lock_fd < 0 || staging->process != getpid())
        return; /* a forked child leaves its parent's files alone */
    remove_dataset(staging_path(staging, "").text, NULL);
    unlink(staging_path(staging, LOCK_NAME).text);
    close(staging->lock_fd);
    staging->lock_fd = -1;
    rmdir(staging_path(staging, "").text);
    if (staging->made_folder)
        rmdir(staging->folder); /* fails, as it should, once a dataset is there */
}
