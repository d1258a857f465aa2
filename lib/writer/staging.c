#include "writer/staging.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "base/url.h"
#include "formats/native/format.h"

#define LOCK_NAME "lock"
/* The dataset that is replaced waits in one of these. The name tells whose the shards in the
 * destination are: still its own, or already the new one's. */
#define LEAVING_NAME "leaving"
#define OLD_NAME "old"

static staged_path join(const char *folder, const char *middle, const char *name) {
    staged_path path;
    snprintf(path.text, sizeof path.text, "%.*s/%s%s", PATH_MAX + 40, folder, middle, name);
    return path;
}

staged_path staging_path(const staging *staging, const char *name) {
    return join(staging->folder, STAGING_NAME "/", name);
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
                    "replace its dataset, or append (--append) to add to it.",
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

static collate_status find(const char *path, bool *exists, collate_error *error) {
    struct stat unused;
    *exists = lstat(path, &unused) == 0;
    return *exists || errno == ENOENT ? COLLATE_OK : FAIL_ERRNO(error, "%s", path);
}

/* A file that is not there needs no moving. */
static collate_status move(const char *from, const char *to, const char *name,
                           collate_error *error) {
    staged_path source = join(from, "", name);
    if (rename(source.text, join(to, "", name).text) != 0 && errno != ENOENT)
        return FAIL_ERRNO(error, "cannot move %s to %s", source.text, to);
    return COLLATE_OK;
}

static collate_status move_shards(const char *from, const char *to, collate_error *error) {
    DIR *listing = opendir(from);
    if (!listing)
        return FAIL_ERRNO(error, "%s", from);
    collate_status status = COLLATE_OK;
    for (const struct dirent *entry; status == COLLATE_OK && (entry = readdir(listing));)
        if (format_is_shard_name(entry->d_name))
            status = move(from, to, entry->d_name, error);
    closedir(listing);
    return status;
}

/* Empties the destination, or finishes doing so after a kill. The index goes first. */
static collate_status set_old_aside(const staging *staging, collate_error *error) {
    staged_path leaving = staging_path(staging, LEAVING_NAME),
                old = staging_path(staging, OLD_NAME);
    bool is_aside;
    TRY(find(old.text, &is_aside, error));
    if (is_aside)
        return remove_dataset(staging->folder, error);
    if (mkdir(leaving.text, 0777) != 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot write in %s", staging->folder);
    TRY(move(staging->folder, leaving.text, FORMAT_INDEX_NAME, error));
    TRY(move_shards(staging->folder, leaving.text, error));
    if (rename(leaving.text, old.text) != 0)
        return FAIL_ERRNO(error, "cannot rename %s", leaving.text);
    return COLLATE_OK;
}

/* Undoes set_old_aside and what came after it, wherever they stopped. */
static collate_status bring_old_back(const staging *staging) {
    staged_path leaving = staging_path(staging, LEAVING_NAME),
                old = staging_path(staging, OLD_NAME);
    bool exists;
    TRY(find(old.text, &exists, NULL));
    if (exists)
        TRY(remove_dataset(staging->folder, NULL));
    if (exists && rename(old.text, leaving.text) != 0)
        return COLLATE_ERROR_IO;
    TRY(find(leaving.text, &exists, NULL));
    if (!exists)
        return COLLATE_OK;
    TRY(move_shards(leaving.text, staging->folder, NULL));
    return move(leaving.text, staging->folder, FORMAT_INDEX_NAME, NULL);
}

/* The old dataset goes only once the destination has an index again. */
static collate_status drop_replaced(const staging *staging, collate_error *error) {
    staged_path old = staging_path(staging, OLD_NAME);
    bool has_index, has_old;
    TRY(find(join(staging->folder, "", FORMAT_INDEX_NAME).text, &has_index, error));
    TRY(find(old.text, &has_old, error));
    if (!has_index || !has_old)
        return COLLATE_OK;
    TRY(remove_dataset(old.text, error));
    return rmdir(old.text) == 0 ? COLLATE_OK : FAIL_ERRNO(error, "cannot remove %s", old.text);
}

/* To start afresh where a kill has left the dataset aside would lose its records in silence. */
static collate_status find_dataset(staging *staging, collate_error *error) {
    TRY(find(join(staging->folder, "", FORMAT_INDEX_NAME).text, &staging->has_dataset, error));
    static const char *const names[] = {OLD_NAME, LEAVING_NAME};
    for (size_t i = 0; i < COUNT_OF(names) && !staging->has_dataset; i++) {
        staged_path place = staging_path(staging, names[i]);
        if (access(join(place.text, "", FORMAT_INDEX_NAME).text, F_OK) == 0)
            return FAIL(error, COLLATE_ERROR_EXISTS,
                        "the dataset in %s was being replaced, and its old files are in %s. Write "
                        "it again before adding to it",
                        staging->folder, place.text);
    }
    return COLLATE_OK;
}

collate_status staging_open(staging *staging, const char *folder, staging_mode mode,
                            collate_error *error) {
    staging->lock_fd = -1;
    staging->has_dataset = false;
    if (is_url(folder))
        return REFUSE(error, "a dataset cannot be written to a URL. Write it to a folder, and "
                             "upload that.");
    staging->made_folder = access(folder, F_OK) != 0;
    TRY(file_make_folders(folder, 0777, error));
    if (!realpath(folder, staging->folder))
        return FAIL_ERRNO(error, "%s", folder);
    if (mode == STAGING_EXTENDS)
        TRY(find_dataset(staging, error));
    if (mode != STAGING_REPLACES && !staging->has_dataset)
        TRY(check_empty(folder, error));
    TRY(take_lock(staging, error));
    TRY(drop_replaced(staging, error));
    if (mode == STAGING_EXTENDS)
        TRY(find_dataset(staging, error));
    if (mode != STAGING_REPLACES && !staging->has_dataset) {
        TRY(check_empty(folder, error)); /* another writer may have finished meanwhile */
        /* What a kill left goes now: closing removes the folder that shows it to be left over. */
        bool was_leaving;
        TRY(find(staging_path(staging, LEAVING_NAME).text, &was_leaving, error));
        TRY(was_leaving ? set_old_aside(staging, error) : remove_dataset(folder, error));
    }
    return remove_dataset(staging_path(staging, "").text, error);
}

collate_status staging_take_shards(const staging *staging, const char *folder, int64_t first,
                                   int64_t count, collate_error *error) {
    for (int64_t i = 0; i < count; i++) {
        staged_path from = join(folder, "", format_shard_name(i).text),
                    to = staging_path(staging, format_shard_name(first + i).text);
        if (link(from.text, to.text) != 0 && rename(from.text, to.text) != 0)
            return FAIL_ERRNO(error, "cannot move %s", from.text);
    }
    return COLLATE_OK;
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

static collate_status move_in(const staging *staging, const char *name, const char *new_name,
                              collate_error *error) {
    staged_path destination = join(staging->folder, "", new_name);
    if (rename(staging_path(staging, name).text, destination.text) != 0)
        return FAIL_ERRNO(error, "cannot put %s in place", destination.text);
    return COLLATE_OK;
}

static collate_status move_all_in(const staging *staging, int64_t first, int64_t shard_count,
                                  collate_error *error) {
    for (int64_t i = 0; i < shard_count; i++)
        TRY(move_in(staging, format_shard_name(i).text, format_shard_name(first + i).text, error));
    TRY(sync_path(staging->folder, error));
    return move_in(staging, FORMAT_INDEX_NAME, FORMAT_INDEX_NAME, error);
}

static collate_status replace(const staging *staging, int64_t shard_count, collate_error *error) {
    TRY(set_old_aside(staging, error));
    TRY(move_all_in(staging, 0, shard_count, error));
    return sync_path(staging->folder, error);
}

static collate_status sync_staged(const staging *staging, int64_t shard_count,
                                  collate_error *error) {
    for (int64_t i = 0; i < shard_count; i++)
        TRY(sync_path(staging_path(staging, format_shard_name(i).text).text, error));
    return sync_path(staging_path(staging, FORMAT_INDEX_NAME).text, error);
}

/* No index names these. They are what a kill or a failure during an addition has left. */
static void remove_shards_from(const staging *staging, int64_t first) {
    while (unlink(join(staging->folder, "", format_shard_name(first).text).text) == 0)
        first++;
}

collate_status staging_commit_more(staging *staging, int64_t first, int64_t shard_count,
                                   collate_error *error) {
    TRY(sync_staged(staging, shard_count, error));
    collate_status status = move_all_in(staging, first, shard_count, error);
    remove_shards_from(staging, status == COLLATE_OK ? first + shard_count : first);
    TRY(status);
    status = sync_path(staging->folder, error);
    if (status != COLLATE_OK)
        error_append(error, ". The dataset has grown, but that may not outlast a power cut");
    return status;
}

static void say_where_old_is(const staging *staging, collate_error *error) {
    static const char *const names[] = {OLD_NAME, LEAVING_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        staged_path place = staging_path(staging, names[i]);
        if (access(join(place.text, "", FORMAT_INDEX_NAME).text, F_OK) == 0)
            error_append(error, ". To get the old dataset back, move the files in %s to %s",
                         place.text, staging->folder);
    }
}

collate_status staging_commit(staging *staging, int64_t shard_count, collate_error *error) {
    TRY(sync_staged(staging, shard_count, error));
    TRY(drop_replaced(staging, error));

    collate_status status = replace(staging, shard_count, error);
    if (status != COLLATE_OK && bring_old_back(staging) != COLLATE_OK)
        say_where_old_is(staging, error);
    return status;
}

void staging_close(staging *staging) {
    if (staging->lock_fd < 0 || staging->process != getpid())
        return; /* a forked child leaves its parent's files alone */
    remove_dataset(staging_path(staging, "").text, NULL);
    drop_replaced(staging, NULL);
    rmdir(staging_path(staging, OLD_NAME).text); /* these two stay while they hold a dataset */
    rmdir(staging_path(staging, LEAVING_NAME).text);
    unlink(staging_path(staging, LOCK_NAME).text);
    close(staging->lock_fd);
    staging->lock_fd = -1;
    rmdir(staging_path(staging, "").text);
    if (staging->made_folder)
        rmdir(staging->folder); /* fails, as it should, once a dataset is there */
}
