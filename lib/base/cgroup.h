/* The limits of this process's control groups: of containers, Slurm jobs and systemd units. */
#pragma once

#include <stdint.h>

/* Each is SIZE_HUGE where nothing limits it. */
typedef struct {
    int64_t memory_bytes, cores;
} cgroup_limits;

/* The tightest among its groups and their ancestors, in version 1 or 2. `proc` is "/proc/self". */
cgroup_limits cgroup_find_limits(const char *proc);
