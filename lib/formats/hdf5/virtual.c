#include "formats/hdf5/virtual.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_beside(const char *file, const char *name) {
    char folder[PATH_MAX], path[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s", file);
    snprintf(path, sizeof path, "%s/%s", dirname(folder), name);
    return access(path, R_OK) == 0;
}

/* In the places where HDF5 looks. It tries an absolute name that leads nowhere as a bare one. */
static bool is_found(const char *file, const char *name) {
    if (access(name, R_OK) == 0)
        return true;
    if (*name == '/')
        name = strrchr(name, '/') + 1;
    char resolved[PATH_MAX];
    return is_beside(file, name) || access(name, R_OK) == 0 ||
           (realpath(file, resolved) && is_beside(resolved, name));
}

collate_status virtual_check_sources(hid_t dataset, hid_t creation, collate_error *error) {
    char file[PATH_MAX], name[PATH_MAX];
    size_t count;
    if (getenv("HDF5_VDS_PREFIX"))
        return COLLATE_OK;
    if (H5Fget_name(dataset, file, sizeof file) < 0 || H5Pget_virtual_count(creation, &count) < 0)
        return FAIL_HDF5(error, COLLATE_ERROR_DATA, "HDF5 cannot list its sources");
    for (size_t i = 0; i < count; i++) {
        if (H5Pget_virtual_filename(creation, i, name, sizeof name) < 0)
            return FAIL_HDF5(error, COLLATE_ERROR_DATA, "HDF5 cannot list its sources");
        name[sizeof name - 1] = '\0';
        /* "." is the file itself, and % makes a pattern, which ends where its files do. */
        if (strcmp(name, ".") != 0 && !strchr(name, '%') && !is_found(file, name))
            return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                        "it is virtual, and its source %.400s cannot be found or read", name);
    }
    return COLLATE_OK;
}
