#include "dataset/path_list.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/url.h"

static collate_status add_path(buffer *paths, const char *path, collate_error *error) {
    TRY(buffer_reserve(paths, sizeof path, error));
    char *copy = strdup(path);
    return copy ? buffer_append(paths, &copy, sizeof copy, error) : FAIL_MEMORY(error);
}

/* The length of the text before the first of `marks` that has no backslash before it. */
static size_t plain_span(const char *text, const char *marks) {
    size_t at = 0;
    while (text[at] && !strchr(marks, text[at]))
        at += text[at] == '\\' && text[at + 1] ? 2 : 1;
    return at;
}

static char *unescape(char *text) {
    char *out = text;
    for (const char *in = text; *in; in++)
        *out++ = *(in += in[0] == '\\' && in[1]);
    *out = '\0';
    return text;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* glob's own order follows the locale, which ranks need not share. */
static collate_status add_matches(buffer *paths, const char *pattern, collate_error *error) {
    glob_t found = {0};
    int code = glob(pattern, GLOB_NOSORT, NULL, &found);
    collate_status status = COLLATE_OK;
    if (code == GLOB_NOSPACE)
        status = FAIL_MEMORY(error);
    else if (code != 0)
        status = FAIL(error, COLLATE_ERROR_NOT_FOUND, "no dataset matches %s", pattern);
    else
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_paths);
    for (size_t i = 0; status == COLLATE_OK && i < found.gl_pathc; i++)
        status = add_path(paths, found.gl_pathv[i], error);
    globfree(&found);
    return status;
}

static collate_status add_item(buffer *paths, char *item, collate_error *error) {
    if (is_url(item))
        return add_path(paths, unescape(item), error);
    if (access(item, F_OK) == 0)
        return add_path(paths, item, error);
    if (item[plain_span(item, "*?[")])
        return add_matches(paths, item, error);
    return add_path(paths, unescape(item), error);
}

/* Paths appear in messages, states and reports. */
static collate_status refuse_secrets(const char *text, collate_error *error) {
    for (const char *rest = text;; rest++) {
        size_t length = plain_span(rest, ",");
        if (is_url(rest) && url_may_hold_secret(rest, length))
            return REFUSE(error, "a dataset's URL cannot have a password or a query, as a signed "
                                 "link does. Use s3:// with the AWS variables");
        rest += length;
        if (!*rest)
            return COLLATE_OK;
    }
}

collate_status path_list_expand(const char *text, buffer *paths, collate_error *error) {
    TRY(refuse_secrets(text, error));
    if (!*text || access(text, F_OK) == 0)
        return add_path(paths, text, error);
    for (const char *rest = text;; rest++) {
        size_t length = plain_span(rest, ",");
        if (length == 0)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "the list of datasets \"%s\" has an empty entry", text);
        char *item = strndup(rest, length);
        collate_status status = item ? add_item(paths, item, error) : FAIL_MEMORY(error);
        free(item);
        rest += length;
        if (status != COLLATE_OK || !*rest)
            return status;
    }
}

void path_list_free(buffer *paths) {
    for (int64_t i = 0; i < BUFFER_COUNT(*paths, char *); i++)
        free(BUFFER_ITEMS(*paths, char *)[i]);
    buffer_free(paths);
}
