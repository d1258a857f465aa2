#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { LINE_BYTES = 2 * PATH_MAX };

static FILE *open_in(const char *folder, const char *name) {
    char path[LINE_BYTES + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The first or second number of a file; 0 or less if it is missing or says "max". */
static int64_t read_number(const char *folder, const char *name, int position) {
    char line[64] = "", *rest = line;
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    if (!fgets(line, sizeof line, file))
        line[0] = '\0';
    fclose(file);
    int64_t first = strtoll(line, &rest, 10);
    return position == 0 ? first : strtoll(rest, NULL, 10);
}

static void tighten(int64_t *limit, int64_t amount, int64_t unit) {
    if (amount > 0 && unit > 0)
        *limit = size_min(*limit, size_ceil_div(amount, unit));
}

/* The two versions name their files differently, so both can be tried. */
static void read_group(const char *folder, cgroup_limits *limits) {
    tighten(&limits->memory_bytes, read_number(folder, "memory.max", 0), 1);
    tighten(&limits->memory_bytes, read_number(folder, "memory.limit_in_bytes", 0), 1);
    tighten(&limits->cores, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    tighten(&limits->cores, read_number(folder, "cpu.cfs_quota_us", 0),
            read_number(folder, "cpu.cfs_period_us", 0));
}

static bool list_has(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Lines are "ID:CONTROLLERS:PATH", and that of version 2 has no controllers. */
static const char *find_own_group(const char *proc, const char *controller, char *line) {
    FILE *file = open_in(proc, "cgroup");
    const char *found = NULL;
    while (file && !found && fgets(line, LINE_BYTES, file)) {
        char *rest = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (*controller ? list_has(controllers, controller) : !*controllers))
            found = rest;
    }
    if (file)
        fclose(file);
    return found;
}

/* mountinfo writes spaces, and the backslashes of systemd's names, as octal escapes. */
static char *unescape(char *text) {
    char *into = text;
    for (const char *from = text; *from; into++) {
        bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        if (is_escape)
            *into = (char)strtol((char[]){from[1], from[2], from[3], '\0'}, NULL, 8);
        else
            *into = *from;
        from += is_escape ? 4 : 1;
    }
    *into = '\0';
    return text;
}

/* A container's mount shows only the groups below `root`. */
static void read_hierarchy(const char *proc, const char *controller, const char *root,
                           const char *mount, cgroup_limits *limits) {
    char line[LINE_BYTES], folder[LINE_BYTES];
    const char *group = find_own_group(proc, controller, line);
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (!group || strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return;
    snprintf(folder, sizeof folder, "%s%s", mount, group + hidden);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(mount), '/')) {
        *end = '\0';
        read_group(folder, limits);
    }
}

/* "ID PARENT DEVICE ROOT MOUNT ... - TYPE SOURCE OPTIONS" */
static void read_mount(const char *proc, char *line, cgroup_limits *limits) {
    line[strcspn(line, "\n")] = '\0';
    char *tail = strstr(line, " - "), *words[5] = {0};
    if (!tail || strncmp(tail, " - cgroup", 9) != 0)
        return;
    *tail = '\0';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strsep(&line, " ");
    if (!words[4])
        return;
    const char *root = unescape(words[3]), *mount = unescape(words[4]);
    const char *options = strrchr(tail + 1, ' ') + 1;
    if (tail[9] == '2')
        read_hierarchy(proc, "", root, mount, limits);
    else if (list_has(options, "memory"))
        read_hierarchy(proc, "memory", root, mount, limits);
    else if (list_has(options, "cpu"))
        read_hierarchy(proc, "cpu", root, mount, limits);
}

cgroup_limits cgroup_find_limits(const char *proc) {
    cgroup_limits limits = {SIZE_HUGE, SIZE_HUGE};
    FILE *mounts = open_in(proc, "mountinfo");
    if (!mounts)
        return limits;
    for (char line[LINE_BYTES]; fgets(line, sizeof line, mounts);)
        read_mount(proc, line, &limits);
    fclose(mounts);
    return limits;
}
