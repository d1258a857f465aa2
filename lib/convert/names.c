#include "convert/names.h"

#include <limits.h>
#include <stdio.h>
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

bool name_is_video_file(const char *path) {
    return name_is_in(name_extension(path), VIDEO_EXTENSIONS);
}

bool name_is_only_audio(const char *path) {
    return name_is_audio_file(path) && !name_is_video_file(path);
}

size_t name_stem_length(const char *path) {
    const char *name = name_of_file(path), *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - path) : strlen(path);
}

bool name_has_extension(const char *path, const char *extensions) {
    if (!name_is_in(name_extension(path), "gz"))
        return name_is_in(name_extension(path), extensions);
    char unpacked[NAME_MAX + 1];
    const char *name = name_of_file(path);
    snprintf(unpacked, sizeof unpacked, "%.*s", (int)name_stem_length(name), name);
    return name_is_in(name_extension(unpacked), extensions);
}

bool name_is_tar_file(const char *path) {
    return name_has_extension(path, "tar tgz");
}
