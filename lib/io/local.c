/* Local files, by pread or by a map. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"
#include "io/io.h"

/* Linux cuts a hint down to the disk's largest request, which can be as small as this. */
enum { HINT_BYTES = 128 << 10 };

static int64_t page_start(int64_t offset) {
    return offset - offset % sysconf(_SC_PAGESIZE);
}

static collate_status read_file(const io_file *file, int64_t offset, int64_t bytes, char *into,
                                const char **data, collate_error *error) {
    *data = into;
    return file_read_at(file->fd, into, bytes, offset, error);
}

static void hint_file(const io_file *file, int64_t offset, int64_t bytes) {
    for (int64_t at = page_start(offset), end = offset + bytes; at < end; at += HINT_BYTES)
        (void)posix_fadvise(file->fd, at, size_min(HINT_BYTES, end - at), POSIX_FADV_WILLNEED);
}

static void close_file(io_file *file) {
    close(file->fd);
}

static collate_status read_map(const io_file *file, int64_t offset, int64_t bytes, char *into,
                               const char **data, collate_error *error) {
    if (offset > file->map.bytes - bytes)
        return FAIL(error, COLLATE_ERROR_DATA, "the file is cut off");
    *data = file->map.data + offset;
    if (into)
        *data = memcpy(into, *data, (size_t)bytes);
    return COLLATE_OK;
}

static void hint_map(const io_file *file, int64_t offset, int64_t bytes) {
    int64_t end = size_min(offset + bytes, file->map.bytes);
    for (int64_t at = page_start(offset); at < end; at += HINT_BYTES)
        (void)madvise((void *)(file->map.data + at), (size_t)size_min(HINT_BYTES, end - at),
                      MADV_WILLNEED);
}

static void close_map(io_file *file) {
    file_map_close(&file->map);
}

static const io_type by_pread = {false, read_file, hint_file, close_file};
static const io_type by_map = {true, read_map, hint_map, close_map};

io_file io_local_file(int fd) {
    return (io_file){&by_pread, .fd = fd};
}

bool io_local_map(io_file *file) {
    file_map map;
    if (file_map_open(file->fd, &map, NULL) != COLLATE_OK || !map.data)
        return false;
    *file = (io_file){&by_map, -1, map};
    return true;
}
