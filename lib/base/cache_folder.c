#include "base/cache_folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

/* The XDG specification has a relative path ignored. */
static const char *absolute_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

collate_status cache_folder(const char *cache_dir, const char *name, char **path,
                            collate_error *error) {
    const char *xdg = absolute_variable("XDG_CACHE_HOME"), *home = absolute_variable("HOME");
    bool is_named = cache_dir && *cache_dir;
    char spelled[PATH_MAX];
    int length;
    *path = NULL;
    if (is_named)
        length = snprintf(spelled, sizeof spelled, "%s/%s", cache_dir, name);
    else if (xdg)
        length = snprintf(spelled, sizeof spelled, "%s/libcollate/%s", xdg, name);
    else if (home)
        length = snprintf(spelled, sizeof spelled, "%s/.cache/libcollate/%s", home, name);
    else
        return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                    "there is no cache folder, since HOME is not set. Give the option cache_dir");
    if (length >= PATH_MAX)
        return REFUSE(error, "the path of the cache folder is too long");
    /* Our own folder is private, since it holds copies of data that others may not read. Whoever
     * names one may mean to share it, so there the umask decides. */
    collate_status status = file_make_folders(spelled, is_named ? 0777 : 0700, error);
    if (status != COLLATE_OK)
        error_prefix(error, "the cache folder (cache_dir)");
    TRY(status);
    *path = realpath(spelled, NULL);
    return *path ? COLLATE_OK : FAIL_ERRNO(error, "cannot use the cache folder %s", spelled);
}
