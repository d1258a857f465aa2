/* The files are laid out as the kernel has them under each manager. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/size.h"
#include "harness/harness.h"

static void put(const char *name, const char *text) {
    char folder[256];
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        mkdir(scratch(folder), 0777);
    }
    FILE *file = fopen(scratch(name), "a");
    cr_assert(file && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

static void mount(const char *root, const char *folder, const char *rest) {
    char line[1024];
    snprintf(line, sizeof line, "36 32 0:33 %s %s rw,relatime shared:9 - %s", root, scratch(folder),
             rest);
    put("proc/mountinfo", line);
}

static void expect(int64_t memory_bytes, int64_t cores) {
    cgroup_limits found = cgroup_find_limits(scratch("proc"));
    cr_assert_eq(found.memory_bytes, memory_bytes);
    cr_assert_eq(found.cores, cores);
}

Test(cgroup, slurms_limit_is_on_an_ancestor_in_version_2) {
    expect(SIZE_HUGE, SIZE_HUGE);
    mount("/", "fs", "cgroup2 cgroup2 rw,nsdelegate");
    put("proc/cgroup", "0::/system.slice/job_7/step_0/task_3");
    put("fs/system.slice/job_7/step_0/task_3/memory.max", "max");
    put("fs/system.slice/job_7/step_0/task_3/cpu.max", "max 100000");
    put("fs/system.slice/job_8/memory.max", "1");
    expect(SIZE_HUGE, SIZE_HUGE);
    put("fs/system.slice/job_7/step_0/memory.max", "9000");
    put("fs/system.slice/job_7/memory.max", "5000");
    put("fs/system.slice/cpu.max", "250000 100000");
    expect(5000, 3);
}

Test(cgroup, version_1_has_a_hierarchy_for_each_controller) {
    mount("/", "set", "cgroup cgroup rw,cpuset");
    mount("/", "cpu", "cgroup cgroup rw,cpu,cpuacct");
    mount("/", "memory", "cgroup cgroup rw,memory");
    mount("/", "unified", "cgroup2 cgroup2 rw");
    put("proc/cgroup", "5:cpuset:/other\n4:memory:/slurm/job_7\n2:cpu,cpuacct:/a:b\n0::/");
    put("memory/memory.limit_in_bytes", "9223372036854771712");
    put("memory/slurm/job_7/memory.limit_in_bytes", "4096");
    put("cpu/cpu.cfs_quota_us", "-1");
    put("cpu/cpu.cfs_period_us", "100000");
    put("cpu/a:b/cpu.cfs_quota_us", "200000");
    put("cpu/a:b/cpu.cfs_period_us", "50000");
    expect(4096, 4);
}

Test(cgroup, a_container_sees_only_its_own_part_of_the_tree) {
    mount("/machine.slice/pod\\134x2d1", "memory", "cgroup cgroup rw,memory");
    put("proc/cgroup", "4:memory:/machine.slice/pod\\x2d1/inner");
    put("memory/inner/memory.limit_in_bytes", "300");
    put("memory/memory.limit_in_bytes", "700");
    put("memory.limit_in_bytes", "1");
    expect(300, SIZE_HUGE);
}
