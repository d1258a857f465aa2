#include "group/slurm.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "group/processes.h"

int slurm_tasks_on_node(const char *list, int node) {
    for (long skip = node; list && skip >= 0;) {
        char *rest;
        long tasks = strtol(list, &rest, 10), repeats = 1;
        if (strncmp(rest, "(x", 2) == 0) {
            repeats = strtol(rest + 2, &rest, 10);
            if (*rest++ != ')')
                return -1;
        }
        if (tasks < 1 || tasks > INT_MAX || repeats < 1 || (*rest != ',' && *rest != '\0'))
            return -1;
        if (skip < repeats)
            return (int)tasks;
        skip -= repeats;
        list = *rest ? rest + 1 : NULL;
    }
    return -1;
}

/* A name can have several brackets, as in rack[1-2]node[01-16]. */
bool slurm_first_host(const char *list, char *host, size_t size) {
    size_t used = 0;
    while (*list != '\0' && *list != ',') {
        bool is_range = *list == '[';
        list += is_range;
        size_t length = is_range ? strspn(list, "0123456789") : strcspn(list, "[],");
        const char *end = is_range ? strchr(list, ']') : list + length;
        if (length == 0 || !end || used + length >= size)
            return false;
        memcpy(host + used, list, length);
        used += length;
        list = end + is_range;
    }
    host[used] = '\0';
    return used > 0;
}

/* A step that is started from the shell inherits SLURM_PTY_PORT, but its task has no terminal. An
 * interactive shell gives each command a process group of its own. */
pty_role slurm_pty_role(void) {
    const char *rank = getenv("SLURM_PROCID"), *tasks = getenv("SLURM_STEP_NUM_TASKS");
    const char *task_text = getenv("SLURM_TASK_PID");
    if (!getenv("SLURM_PTY_PORT") || !rank || !tasks || strcmp(rank, "0") != 0 ||
        strcmp(tasks, "1") == 0)
        return PTY_NONE;
    if (!task_text)
        return PTY_SHELL;
    pid_t task = (pid_t)strtol(task_text, NULL, 10);
    switch (process_input(task)) {
    case INPUT_TERMINAL: return getpgrp() == task ? PTY_COMMAND : PTY_SHELL;
    case INPUT_OTHER: return PTY_NONE;
    default: return PTY_UNKNOWN;
    }
}
