#include "common/json.h"

#include <stdio.h>

collate_status json_print(json_t *value, size_t flags, collate_error *error) {
    if (!value)
        return FAIL_MEMORY(error);
    collate_status status = json_dumpf(value, stdout, flags | JSON_ENCODE_ANY) == 0
                                ? COLLATE_OK
                                : FAIL_ERRNO(error, "cannot write the output");
    json_decref(value);
    return status;
}
