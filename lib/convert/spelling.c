#include "convert/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/text.h"

static bool is_space(int32_t code) {
    utf8proc_category_t kind = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || kind == UTF8PROC_CATEGORY_ZS ||
           kind == UTF8PROC_CATEGORY_ZL || kind == UTF8PROC_CATEGORY_ZP;
}

/* Not the joiners, which are part of the spelling in Persian and in Indian scripts. */
static bool is_invisible(int32_t code) {
    return code == 0xad || code == 0x200b || code == 0x200e || code == 0x200f || code == 0x2060 ||
           code == 0xfeff;
}

static char *respell(const char *name, bool keeps_spaces, unsigned options) {
    char *plain = strdup(name), *into = plain;
    if (!plain || !text_is_utf8(name))
        return plain;
    bool after_space = false, is_ascii = true;
    int32_t code;
    for (ptrdiff_t size; *name && (size = utf8proc_iterate((const uint8_t *)name, -1, &code)) > 0;
         name += size) {
        after_space |= is_space(code);
        if (is_space(code) || is_invisible(code))
            continue;
        if (after_space && keeps_spaces && into > plain)
            *into++ = ' ';
        into = mempcpy(into, name, (size_t)size);
        after_space = false;
        is_ascii &= size == 1;
    }
    *into = '\0';
    if (is_ascii)
        return plain;
    uint8_t *composed;
    utf8proc_map((const uint8_t *)plain, into - plain, &composed,
                 (utf8proc_option_t)(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
    free(plain);
    return (char *)composed;
}

char *spelling_tidy(const char *name) {
    return respell(name, true, 0);
}

char *spelling_outline(const char *name) {
    return respell(name, false, UTF8PROC_COMPAT | UTF8PROC_IGNORE);
}
