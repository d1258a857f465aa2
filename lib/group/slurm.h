/* Slurm's compressed lists, and its interactive steps. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Entry `node` of a list such as "4(x3),2"; -1 if there is none, or `list` is NULL. */
int slurm_tasks_on_node(const char *list, int node);
/* "gpu03" from "gpu[03-05,09],login". False if the list is malformed or the name does not fit. */
bool slurm_first_host(const char *list, char *host, size_t size);

/* Under `srun --pty`, only task 0 has the terminal, and the other tasks' shells end at once. */
typedef enum {
    PTY_NONE,    /* a step whose tasks all run */
    PTY_COMMAND, /* this is what srun started, so the others run too unless it is interactive */
    PTY_SHELL,   /* this was started from task 0's shell, and is alone */
    PTY_UNKNOWN
} pty_role;

pty_role slurm_pty_role(void);
