/* Telling a URL from a path. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Whether the text starts with SCHEME://, of any scheme. */
static inline bool is_url(const char *text) {
    size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    return scheme > 0 && strncmp(text + scheme, "://", 3) == 0;
}

/* Whether the URL, which is the first `length` bytes of a list, has a password or a query such as
 * that of a signed link. Either can hold a comma, and a password a slash, which leaves what is no
 * port behind a colon. In an S3 key a question mark is only a character. */
static inline bool url_may_hold_secret(const char *url, size_t length) {
    const char *host = strstr(url, "://") + 3, *query = strchr(url, '?');
    const char *colon = *host == '[' ? strchrnul(host, ']') : host;
    colon += strcspn(colon, ":/,");
    bool is_s3 = strncasecmp(url, "s3:", 3) == 0;
    if (memchr(host, '@', strcspn(host, "/")) ||
        (*colon == ':' && (is_s3 || !strchr("/,", colon[1 + strspn(colon + 1, "0123456789")]))))
        return true;
    return !is_s3 && (strcspn(url, "?#") < length || (query && strchr(query, '=')));
}
