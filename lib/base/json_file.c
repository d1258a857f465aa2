#include "base/json_file.h"

#include <stdio.h>

collate_status json_file_read(const char *path, json_t **root, collate_error *error) {
    *root = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_ERRNO(error, "cannot open it");
    char mark[3];
    if (fread(mark, 1, 1, file) == 1 && (mark[0] != '\xef' || fread(mark + 1, 1, 2, file) != 2))
        ungetc((unsigned char)mark[0], file); /* anything but a byte order mark */
    json_error_t problem;
    *root = json_loadf(file, JSON_REJECT_DUPLICATES, &problem);
    fclose(file);
    return *root ? COLLATE_OK
                 : FAIL(error, COLLATE_ERROR_ARGUMENT, "line %d: %s", problem.line, problem.text);
}
