/* Preloaded by tests, to make the storage misbehave as a network file system does.
 *
 * Reads on any thread but the main one hang while $STALL_FILE exists. The next `failing_reads` of
 * them give EIO. A handle that the test has marked with O_APPEND is stale, and so are all handles
 * of folders while `stale_folders` is set. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_int failing_reads, stale_folders;

ssize_t pread(int file, void *into, size_t bytes, off_t position) {
    const char *flag = getenv("STALL_FILE");
    bool is_worker = gettid() != getpid();
    while (flag && is_worker && access(flag, F_OK) == 0)
        usleep(1000);
    if (fcntl(file, F_GETFL) & O_APPEND)
        errno = ESTALE;
    else if (is_worker && failing_reads > 0 && failing_reads-- > 0)
        errno = EIO;
    else
        return syscall(SYS_pread64, file, into, bytes, position);
    return -1;
}

/* The library creates no file this way, so there is no mode to pass on. */
int openat(int folder, const char *path, int flags, ...) {
    if (!stale_folders || folder == AT_FDCWD)
        return (int)syscall(SYS_openat, folder, path, flags, 0666);
    errno = ESTALE;
    return -1;
}

/* A library that was built without _FILE_OFFSET_BITS asks for this name. */
__asm__(".globl pread\n.set pread, pread64");
