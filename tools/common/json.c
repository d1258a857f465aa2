#include "common/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

collate_status json_print(json_t *value, size_t flags, collate_error *error) {
    if (!value)
        return FAIL_MEMORY(error);
    collate_status status = json_dumpf(value, stdout, flags | JSON_ENCODE_ANY) == 0
                                ? COLLATE_OK
                                : FAIL_ERRNO(error, "cannot write the output");
    json_decref(value);
    return status;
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
