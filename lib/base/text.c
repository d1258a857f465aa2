#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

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

/* The bytes of the character that `text` begins with, or 0 if it is not UTF-8. */
static int decode_utf8(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;
    *code = *at++;
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code >= 0xf8)
        return 0;
    int following = 1 + (*code >= 0xe0) + (*code >= 0xf0);
    *code &= 0x3fu >> following;
    for (int i = 0; i < following; i++) {
        if ((*at & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (*at++ & 0x3fu);
    }
    if (*code < smallest[following] || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000))
        return 0;
    return following + 1;
}

bool text_is_utf8(const char *text) {
    uint32_t code;
    for (int bytes; *text; text += bytes)
        if ((bytes = decode_utf8(text, &code)) == 0)
            return false;
    return true;
}

void text_escape(char *into, size_t size, const char *text) {
    const char *last = into + size - 1;
    while (*text) {
        uint32_t code;
        int bytes = decode_utf8(text, &code);
        bool is_shown = bytes > 0 && code >= 0x20 && (code < 0x7f || code >= 0xa0);
        if (last - into < (is_shown ? bytes : 4))
            break;
        if (is_shown) {
            into = mempcpy(into, text, (size_t)bytes);
            text += bytes;
        } else {
            static const char digits[] = "0123456789abcdef"; /* printf is not safe in a handler */
            unsigned char byte = (unsigned char)*text++;
            into = mempcpy(into, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4);
        }
    }
    *into = '\0';
}

escaped_text text_escaped(const char *text) {
    escaped_text result;
    text_escape(result.text, sizeof result.text, text);
    return result;
}

const char *text_last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}
