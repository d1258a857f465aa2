#include "base/machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/size.h"

bool machine_has_avx2(void) {
#ifdef __x86_64__
    const char *choice = getenv("COLLATE_CPU");
    if (choice && strcmp(choice, "plain") == 0)
        return false;
    /* Every processor with AVX2 and FMA has F16C, which clang 14 cannot ask for. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

bool machine_streams_fast(void) {
#ifdef __x86_64__
    if (machine_has_avx512())
        return !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake") &&
               !__builtin_cpu_is("cooperlake");
#endif
    return true;
}

bool machine_has_avx512(void) {
#ifdef __x86_64__
    const char *choice = getenv("COLLATE_CPU");
    return machine_has_avx2() && !(choice && strcmp(choice, "avx2") == 0) &&
           __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#else
    return false;
#endif
}

int machine_cores_of(pid_t process) {
    cpu_set_t sets[8]; /* the kernel refuses a mask that is smaller than its own */
    if (sched_getaffinity(process, sizeof sets, sets) != 0)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

int machine_share_of_cores(int cores, int sharers) {
    int64_t shared = size_min(cores, cgroup_find_limits("/proc/self").cores);
    return (int)size_max(size_min(shared / sharers, machine_cores_of(0)), 1);
}

int machine_cores(void) {
    return machine_share_of_cores(machine_cores_of(0), 1);
}

int64_t machine_memory(void) {
    int64_t bytes = size_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
    return size_min(bytes, cgroup_find_limits("/proc/self").memory_bytes);
}

double machine_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
