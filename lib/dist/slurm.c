#include "dist/slurm.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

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
