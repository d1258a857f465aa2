#include "convert/names.h"

#include <string.h>
#include <strings.h>

int name_rank(const char *name, const char *list) {
    size_t length = strlen(name);
    for (int rank = 0; *list; rank++) {
        size_t word = strcspn(list, " ");
        if (word == length && strncasecmp(name, list, word) == 0)
            return rank;
        list += word + (list[word] == ' ');
    }
    return -1;
}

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
