#include "convert/names.h"

#include <string.h>

const char *name_of_file(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '/' && name[-1] != '\\')
        name--;
    return name;
}

const char *name_extension(const char *path) {
    const char *dot = strrchr(name_of_file(path), '.');
    return dot ? dot + 1 : "";
}

bool name_is_audio_file(const char *path) {
    return name_is_in(name_extension(path), AUDIO_EXTENSIONS " " FOREIGN_AUDIO_EXTENSIONS);
}
