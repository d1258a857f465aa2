#include "base/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char library_folder[PATH_MAX];

/* At load, because the library may have been named by a path relative to the current folder. */
__attribute__((constructor)) static void find_library_folder(void) {
    Dl_info library;
    char *slash = NULL;
    if (dladdr(collate_version(), &library) && library.dli_fname &&
        realpath(library.dli_fname, library_folder))
        slash = strrchr(library_folder, '/');
    *(slash ? slash : library_folder) = '\0';
}

collate_status plugin_load(const char *file, const char *variable, const char *symbol, void **found,
                           collate_error *error) {
    char beside[PATH_MAX + NAME_MAX + 1];
    snprintf(beside, sizeof beside, "%s/%s", library_folder, file);
    const char *path = variable ? secure_getenv(variable) : NULL;
    if (!path && access(beside, F_OK) != 0)
        return FAIL(error, COLLATE_ERROR_NOT_FOUND, "there is no %s", beside);
    void *library = dlopen(path ? path : beside, RTLD_NOW | RTLD_LOCAL);
    *found = library ? dlsym(library, symbol) : NULL;
    return *found ? COLLATE_OK : FAIL(error, COLLATE_ERROR_STATE, "%s", dlerror());
}
