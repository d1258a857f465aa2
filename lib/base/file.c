#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
