/* Slurm's compressed lists. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Entry `node` of a list such as "4(x3),2"; -1 if there is none, or `list` is NULL. */
int slurm_tasks_on_node(const char *list, int node);
/* "gpu03" from "gpu[03-05,09],login". False if the list is malformed or the name does not fit. */
bool slurm_first_host(const char *list, char *host, size_t size);
