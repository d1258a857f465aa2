#include "common/json.h"

#include <stdio.h>

/* Jansson leaves DEL and U+0080 to U+009F as they are, and terminals obey some of them. It never
 * splits a character between two calls. */
static int write_part(const char *part, size_t size, void *file) {
    const unsigned char *bytes = (const unsigned char *)part;
    for (size_t i = 0; i < size; i++) {
        bool is_c1 = bytes[i] == 0xc2 && i + 1 < size && bytes[i + 1] < 0xa0;
        i += is_c1;
        if (is_c1 || bytes[i] == 0x7f)
            fprintf(file, "\\u%04X", bytes[i]);
        else
            putc(bytes[i], file);
    }
    return -(ferror(file) != 0);
}

collate_status json_print(json_t *value, size_t flags, collate_error *error) {
    if (!value)
        return FAIL_MEMORY(error);
    collate_status status = COLLATE_OK;
    if (json_dump_callback(value, write_part, stdout, flags | JSON_ENCODE_ANY) != 0)
        status = FAIL_ERRNO(error, "cannot write the output");
    json_decref(value);
    return status;
}
