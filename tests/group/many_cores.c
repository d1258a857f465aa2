/* Preloaded by tests: every core of a real affinity mask counts as twelve. */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int sched_getaffinity(pid_t process, size_t bytes,
                                                             cpu_set_t *set) {
    CPU_ZERO_S(bytes, set);
    if (syscall(SYS_sched_getaffinity, process, bytes, set) < 0)
        return -1;
    size_t cores = 12 * (size_t)CPU_COUNT_S(bytes, set);
    CPU_ZERO_S(bytes, set);
    for (size_t core = 0; core < cores; core++)
        CPU_SET_S(core, bytes, set);
    return 0;
}
