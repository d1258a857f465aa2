#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

bool text_to_integer(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0 && !isspace((unsigned char)*text);
}

bool text_to_double(const char *text, double *value) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* glibc allocates nothing for C */
    if (!plain)
        return false;
    char *end;
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end && !isspace((unsigned char)*text);
}

bool text_is_utf8(const char *text) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code = *at++;
        if (code < 0x80)
            continue;
        if (code < 0xc0 || code >= 0xf8)
            return false;
        int following = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
        code &= 0x3fu >> following;
        for (int i = 0; i < following; i++) {
            if ((*at & 0xc0) != 0x80)
                return false;
            code = code << 6 | (*at++ & 0x3fu);
        }
        if (code < smallest[following] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            return false;
    }
    return true;
}

const char *text_last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static size_t edit_distance(const char *a, const char *b) {
    enum { LONGEST = 64 };
    int64_t row[LONGEST + 1];
    size_t a_size = strnlen(a, LONGEST), b_size = strnlen(b, LONGEST);
    for (size_t j = 0; j <= b_size; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < a_size; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 0; j < b_size; j++) {
            int64_t replaced = diagonal + (a[i] != b[j]);
            diagonal = row[j + 1];
            row[j + 1] = size_min(replaced, size_min(row[j], row[j + 1]) + 1);
        }
    }
    return (size_t)row[b_size];
}

void text_nearest_offer(text_nearest *nearest, const char *candidate) {
    size_t distance = edit_distance(nearest->word, candidate);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
