#include "base/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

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

/* Reads up to two numbers; those that are missing or "max" come back as 0. */
static void read_limits(const char *path, int64_t limits[2]) {
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest;
    limits[0] = strtoll(line, &rest, 10);
    limits[1] = strtoll(rest, NULL, 10);
}

int machine_cores(void) {
    cpu_set_t set;
    int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota[2];
    read_limits("/sys/fs/cgroup/cpu.max", quota);
    if (quota[0] > 0 && quota[1] > 0)
        cores = size_min(cores, size_ceil_div(quota[0], quota[1]));
    return (int)size_max(cores, 1);
}

int64_t machine_memory(void) {
    int64_t bytes = size_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
    int64_t limit[2];
    read_limits("/sys/fs/cgroup/memory.max", limit);
    return limit[0] > 0 ? size_min(bytes, limit[0]) : bytes;
}

double machine_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
