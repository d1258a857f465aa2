/* These stand in front of the C library's functions for the whole program. Unlike --wrap, that
 * also catches the calls that libhdf5 makes. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <hdf5.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "faults/faults.h"

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static _Atomic int64_t count, spoiled;
static _Atomic call_fault fault;

int64_t file_calls_so_far(void) {
    return count;
}

void spoil_file_call(int64_t nth, call_fault chosen) {
    fault = chosen;
    spoiled = nth ? count + nth : 0;
}

typedef enum { PLAIN, NEEDS_SPACE, RENAME } call_kind;

static bool fails(call_kind kind) {
    int64_t number = ++count, first = spoiled;
    if (first == 0 || number < first || fault == CALLS_ARE_STINTED)
        return false;
    if (fault == CALL_KILLS)
        raise(SIGKILL);
    if (number > first && !(fault == CALLS_FAIL && kind == NEEDS_SPACE) &&
        !(fault == RENAMES_FAIL && kind == RENAME))
        return false;
    errno = fault == CALLS_FAIL ? ENOSPC : EIO;
    return true;
}

/* The bytes that a read or a write is to move, or -1. A file in memory is not on the disk. */
static ssize_t allowed(int fd, size_t bytes) {
    static _Thread_local bool interrupts;
    struct stat file;
    if (spoiled && fstat(fd, &file) == 0 && file.st_nlink == 0)
        return (ssize_t)bytes;
    if (fails(NEEDS_SPACE))
        return -1;
    if (!spoiled || fault != CALLS_ARE_STINTED)
        return (ssize_t)bytes;
    interrupts = !interrupts;
    errno = EINTR;
    return interrupts ? -1 : (ssize_t)(bytes + 2) / 3;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t pread64(int fd, void *into, size_t bytes, off64_t at) {
    ssize_t part = allowed(fd, bytes);
    return part < 0 ? -1 : REAL(pread64)(fd, into, (size_t)part, at);
}

EXPORTED ssize_t pwrite64(int fd, const void *data, size_t bytes, off64_t at) {
    ssize_t part = allowed(fd, bytes);
    return part < 0 ? -1 : REAL(pwrite64)(fd, data, (size_t)part, at);
}

EXPORTED int ftruncate64(int fd, off64_t bytes) {
    return fault != CALLS_ARE_STINTED && allowed(fd, 0) < 0 ? -1 : REAL(ftruncate64)(fd, bytes);
}

#define MODE_AFTER(flags)                                                                          \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    mode_t mode = (flags)&O_CREAT ? va_arg(rest, mode_t) : 0;                                      \
    va_end(rest)

EXPORTED int open64(const char *path, int flags, ...) {
    MODE_AFTER(flags);
    return fails(PLAIN) ? -1 : REAL(open64)(path, flags, mode);
}

EXPORTED int openat64(int folder, const char *path, int flags, ...) {
    MODE_AFTER(flags);
    return fails(PLAIN) ? -1 : REAL(openat64)(folder, path, flags, mode);
}

/* Only a power cut could tell that these two sync nothing. Syncing would take most of the time. */
EXPORTED int fsync(int fd) {
    (void)fd;
    return fails(NEEDS_SPACE) ? -1 : 0;
}

EXPORTED int sync_file_range(int fd, off64_t at, off64_t bytes, unsigned flags) {
    (void)fd, (void)at, (void)bytes, (void)flags;
    return 0;
}

EXPORTED int rename(const char *from, const char *to) {
    return fails(RENAME) ? -1 : REAL(rename)(from, to);
}

EXPORTED int mkdir(const char *path, mode_t mode) {
    return fails(PLAIN) ? -1 : REAL(mkdir)(path, mode);
}

EXPORTED int unlinkat(int folder, const char *path, int flags) {
    return fails(PLAIN) ? -1 : REAL(unlinkat)(folder, path, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* libhdf5 1.10 leaks when a read or a write fails in these calls, which then give no handle to
 * close. Only they are hidden from the leak check, and only while a fault is planted. */
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);

void start_hdf5_unwatched(void) {
    if (__lsan_disable)
        __lsan_disable();
    H5open();
    if (__lsan_enable)
        __lsan_enable();
}

#define MAY_LEAK(name, parameters, arguments)                                                      \
    hid_t __real_##name parameters;                                                                \
    hid_t __wrap_##name parameters;                                                                \
    hid_t __wrap_##name parameters {                                                               \
        bool hides_leaks = spoiled && __lsan_disable;                                              \
        if (hides_leaks)                                                                           \
            __lsan_disable();                                                                      \
        hid_t handle = __real_##name arguments;                                                    \
        if (hides_leaks)                                                                           \
            __lsan_enable();                                                                       \
        return handle;                                                                             \
    }

MAY_LEAK(H5Fopen, (const char *path, unsigned flags, hid_t access), (path, flags, access))
MAY_LEAK(H5Fcreate, (const char *path, unsigned flags, hid_t creation, hid_t access),
         (path, flags, creation, access))
MAY_LEAK(H5Oopen, (hid_t group, const char *name, hid_t access), (group, name, access))

/* A library that was built without _FILE_OFFSET_BITS asks for these names. */
#define ALSO_AS(name) __asm__(".globl " #name "\n.set " #name ", " #name "64")
ALSO_AS(pread);
ALSO_AS(pwrite);
ALSO_AS(ftruncate);
ALSO_AS(open);
