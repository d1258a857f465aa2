#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"

collate_status file_read_at(int fd, void *into, int64_t bytes, int64_t position,
                            collate_error *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, (char *)into + done, (size_t)(bytes - done), position + done);
        if (got > 0)
            done += got;
        else if (got == 0)
            return FAIL(error, COLLATE_ERROR_DATA, "the file is cut off before byte %" PRId64,
                        position + bytes);
        else if (errno != EINTR)
            return FAIL_ERRNO(error, "cannot read");
    }
    return COLLATE_OK;
}

collate_status file_write_at(int fd, const void *data, int64_t bytes, int64_t position,
                             collate_error *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t put =
            pwrite(fd, (const char *)data + done, (size_t)(bytes - done), position + done);
        if (put > 0)
            done += put;
        else if (put == 0)
            return FAIL(error, COLLATE_ERROR_IO, "cannot write: the file takes no more bytes");
        else if (errno != EINTR)
            return FAIL_ERRNO(error, "cannot write");
    }
    return COLLATE_OK;
}

collate_status file_map_open(int fd, file_map *map, collate_error *error) {
    *map = (file_map){0};
    struct stat status;
    if (fstat(fd, &status) != 0)
        return FAIL_ERRNO(error, "cannot read");
    if (!S_ISREG(status.st_mode))
        return FAIL(error, COLLATE_ERROR_DATA, "not a regular file");
    if (status.st_size == 0)
        return COLLATE_OK;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot map");
    *map = (file_map){data, status.st_size};
    return COLLATE_OK;
}

void file_map_close(file_map *map) {
    if (map->data)
        munmap((void *)map->data, (size_t)map->bytes);
    *map = (file_map){0};
}

collate_status file_renew(int kept, int fresh, collate_error *error) {
    return dup3(fresh, kept, O_CLOEXEC) < 0 ? FAIL_ERRNO(error, "cannot open again") : COLLATE_OK;
}

uint64_t file_stamp(const char *path) {
    char folder[PATH_MAX];
    if (!*path)
        return getcwd(folder, sizeof folder) ? checksum(folder, strlen(folder)) : 0;
    struct stat about;
    if (stat(path, &about) != 0)
        return 0;
    int64_t facts[] = {about.st_size, about.st_mtim.tv_sec, about.st_mtim.tv_nsec,
                       about.st_ctim.tv_sec, about.st_ctim.tv_nsec};
    return checksum(facts, sizeof facts);
}

char *file_absolute_path(const char *path) {
    if (*path == '/')
        return strdup(path);
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    char *folder = getcwd(NULL, 0), *whole = NULL;
    if (folder && asprintf(&whole, "%s/%s", folder, path) < 0)
        whole = NULL;
    free(folder);
    return whole;
}

collate_status file_make_folders(const char *folder, unsigned mode, collate_error *error) {
    char path[PATH_MAX];
    if (!*folder || strlen(folder) >= sizeof path)
        return REFUSE(error, "the folder's name is empty or too long");
    for (const char *end = folder; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(path, sizeof path, "%.*s", (int)(end - folder), folder);
        if (access(path, F_OK) != 0 && mkdir(path, mode) != 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot create the folder %s", path);
    }
    return COLLATE_OK;
}
