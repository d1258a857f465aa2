#include "library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"

#define FLAGS (RTLD_NOW | RTLD_LOCAL)

static void *open_matching(const char *folder, const char *pattern, const char *file) {
    char path[PATH_MAX];
    glob_t found = {0};
    void *handle = NULL;
    if (folder && snprintf(path, sizeof path, "%s/%s/%s", folder, pattern, file) < PATH_MAX &&
        glob(path, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !handle; i++)
            handle = dlopen(found.gl_pathv[i], FLAGS);
    globfree(&found);
    return handle;
}

/* pip has a folder per library up to CUDA 12, and nvidia/cu13 from then on. */
static void *open_from_pip(const char *folder, const char *below, const char *file) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "%s/nvidia/*/lib", below);
    return open_matching(folder, pattern, file);
}

/* Whatever Python has loaded, this plug-in included, shows where its packages are. */
static int find_packages(struct dl_phdr_info *object, size_t size, void *folder) {
    (void)size;
    const char *mark = strstr(object->dlpi_name, "-packages/");
    if (!mark)
        return 0;
    char pattern[PATH_MAX];
    snprintf(folder, PATH_MAX, "%.*s-packages", (int)(mark - object->dlpi_name), object->dlpi_name);
    return snprintf(pattern, sizeof pattern, "%s/nvidia", (char *)folder) < PATH_MAX &&
           access(pattern, F_OK) == 0;
}

static void *open_elsewhere(const char *file) {
    static const char *const environments[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    char packages[PATH_MAX];
    void *handle = dlopen(file, FLAGS);
    if (!handle && dl_iterate_phdr(find_packages, packages))
        handle = open_from_pip(packages, ".", file);
    for (size_t i = 0; i < COUNT_OF(environments) && !handle; i++)
        handle = open_from_pip(secure_getenv(environments[i]), "lib/python3*/site-packages", file);
    if (!handle)
        handle = open_matching(secure_getenv("CUDA_HOME"), "lib*", file);
    return handle ? handle : open_matching("/usr/local", "cuda/lib64", file);
}

static void *open_any(const char *const *files) {
#ifdef STAND_IN_LIBRARY
    files = (const char *const[]){STAND_IN_LIBRARY, NULL};
#endif
    void *handle = NULL;
    for (const char *const *file = files; *file && !handle; file++)
        handle = dlopen(*file, FLAGS | RTLD_NOLOAD);
    for (const char *const *file = files; *file && !handle; file++)
        handle = open_elsewhere(*file);
    return handle;
}

collate_status library_load(const library_spec *spec, void *table, collate_error *error) {
    void *handle = open_any(spec->files);
    if (!handle) {
        error_set(error, COLLATE_ERROR_DEVICE,
                  "cannot load %s (%s). Put its folder on LD_LIBRARY_PATH", spec->title,
                  spec->files[0]);
        if (spec->package)
            error_append(error, ", or run `pip install %s`", spec->package);
        return COLLATE_ERROR_DEVICE;
    }
    for (size_t i = 0; spec->symbols[i]; i++) {
        void *function = dlsym(handle, spec->symbols[i]);
        if (!function)
            return FAIL(error, COLLATE_ERROR_DEVICE, "this %s is too old: it lacks %s", spec->title,
                        spec->symbols[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return COLLATE_OK;
}
