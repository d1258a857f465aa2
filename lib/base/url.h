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

/* Whether it has a password, even one with a comma, or in its first `length` bytes a query such as
 * that of a signed link. In an S3 key a question mark is only a character. */
static inline bool url_may_hold_secret(const char *url, size_t length) {
    const char *host = strstr(url, "://") + 3;
    return memchr(host, '@', strcspn(host, "/")) ||
           (strncasecmp(url, "s3:", 3) != 0 && strcspn(url, "?#") < length);
}
