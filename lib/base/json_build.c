#include "base/json_build.h"

#include <stdlib.h>
#include <string.h>

json_t *json_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_numbers(const int64_t *numbers, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = json_append(array, json_integer(numbers[i]));
    return array;
}

json_t *json_lenient_string(const char *text) {
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii)
        return string;
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

/* Not json_dumps, whose memory comes from whatever allocator the program has given Jansson. */
collate_status json_to_text(json_t *value, char **text, collate_error *error) {
    size_t bytes = value ? json_dumpb(value, NULL, 0, 0) : 0;
    *text = bytes ? calloc(bytes + 1, 1) : NULL;
    if (*text && json_dumpb(value, *text, bytes, 0) != bytes) {
        free(*text);
        *text = NULL;
    }
    json_decref(value);
    return *text ? COLLATE_OK : FAIL_MEMORY(error);
}
