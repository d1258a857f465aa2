#include "group/processes.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whether a file of /proc has a line that starts with `head`, and the number after it. */
static bool find_line(pid_t process, const char *name, int line_end, const char *head,
                      long *number) {
    char path[64], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    FILE *file = fopen(path, "re");
    bool found = false;
    for (size_t room = 0; file && !found && getdelim(&line, &room, line_end, file) > 0;)
        found = strncmp(line, head, strlen(head)) == 0;
    *number = found ? strtol(line + strlen(head), NULL, 10) : 0;
    free(line);
    if (file)
        fclose(file);
    return found;
}

pid_t process_that_set(const char *variable) {
    char head[64];
    snprintf(head, sizeof head, "%s=", variable);
    long process = getppid(), unused;
    while (process > 0 && find_line((pid_t)process, "environ", '\0', head, &unused))
        find_line((pid_t)process, "status", '\n', "PPid:", &process);
    return (pid_t)process;
}

input_kind process_input(pid_t process) {
    char path[64], target[16] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/0", (int)process);
    if (readlink(path, target, sizeof target - 1) < 0)
        return INPUT_UNKNOWN;
    return strncmp(target, "/dev/pts/", 9) == 0 ? INPUT_TERMINAL : INPUT_OTHER;
}
