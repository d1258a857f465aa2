/* Preloaded by tests: reads on any thread but the main one hang while $STALL_FILE exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int file, void *into, size_t bytes, off_t position) {
    const char *flag = getenv("STALL_FILE");
    while (flag && gettid() != getpid() && access(flag, F_OK) == 0)
        usleep(1000);
    return syscall(SYS_pread64, file, into, bytes, position);
}
