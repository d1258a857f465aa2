#include "convert/text_file.h"

#include <iconv.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

collate_status text_check_encoding(const char *encoding, collate_error *error) {
    if (!encoding)
        return COLLATE_OK;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return REFUSE(error, "--encoding: \"%s\" is not known. `iconv -l` lists the names",
                      encoding);
    iconv_close(converter);
    return COLLATE_OK;
}

static const char *marked_encoding(span bytes) {
    if (SPAN_STARTS_WITH(bytes, "\xff\xfe\0\0") || SPAN_STARTS_WITH(bytes, "\0\0\xfe\xff"))
        return "UTF-32";
    if (SPAN_STARTS_WITH(bytes, "\xff\xfe") || SPAN_STARTS_WITH(bytes, "\xfe\xff"))
        return "UTF-16";
    return SPAN_STARTS_WITH(bytes, "\xef\xbb\xbf") ? "UTF-8" : NULL;
}

/* Also drops byte order marks, which joined files have at the start of any line. */
static void mend_lines(char *text) {
    char *into = text;
    for (const char *from = text; *from; from++) {
        if (*from == '\xef' && strncmp(from, "\xef\xbb\xbf", 3) == 0)
            from += 2;
        else if (*from != '\r')
            *into++ = *from;
        else if (from[1] != '\n' && strncmp(from, "\r\r\n", 3) != 0)
            *into++ = '\n';
    }
    while (into > text && into[-1] == '\x1a') /* DOS's end of file */
        into--;
    *into = '\0';
}

/* `text` ends where the fault is. */
static collate_status refuse_bytes(const char *text, const char *encoding, bool is_marked,
                                   bool is_zero, collate_error *error) {
    int64_t line = 1;
    for (; (text = strchr(text, '\n')); text++)
        line++;
    error_set(error, COLLATE_ERROR_DATA, "line %" PRId64 " is not %s text%s. ", line, encoding,
              is_zero ? ": it holds a zero byte" : "");
    if (is_marked)
        error_append(error, "Its byte order mark says so, and goes before --encoding");
    else
        error_append(error, "Give the file's encoding, as in %s",
                     is_zero ? "--encoding=UTF-16LE" : "--encoding=Windows-1252 or --encoding=GBK");
    return COLLATE_ERROR_DATA;
}

collate_status text_decode(const conversion *run, arena *memory, span bytes, char **text,
                           collate_error *error) {
    const char *marked = marked_encoding(bytes),
               *encoding = marked ? marked : run->request.encoding;
    encoding = encoding ? encoding : "UTF-8";
    int64_t most = size_mul(bytes.size, strcmp(encoding, "UTF-8") == 0 ? 1 : 4);
    void *block;
    TRY(arena_reserve(memory, size_add(most, 1), &block, error));
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return FAIL_ERRNO(error, "cannot read %s text", encoding);
    char *from = (char *)bytes.data, *into = *text = block;
    size_t left = (size_t)bytes.size, room = (size_t)most;
    /* Windows-1258 holds a letter back, in case an accent follows. */
    bool is_whole = iconv(converter, &from, &left, &into, &room) != (size_t)-1 &&
                    iconv(converter, NULL, NULL, &into, &room) != (size_t)-1;
    iconv_close(converter);
    *into = '\0';
    bool has_zero = *text + strlen(*text) < into;
    mend_lines(*text);
    return is_whole && !has_zero ? COLLATE_OK
                                 : refuse_bytes(*text, encoding, marked, has_zero, error);
}

collate_status text_file_read(conversion *run, const char *path, char **text,
                              collate_error *error) {
    span bytes;
    collate_status status = files_map(run, path, &bytes, error);
    if (status == COLLATE_OK)
        status = text_decode(run, &run->arena, bytes, text, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}

char *lines_next_raw(line_reader *lines) {
    char *line = lines->rest, *end = line + strcspn(line, "\n");
    if (!*line)
        return NULL;
    lines->rest = end + (*end != '\0');
    lines->number++;
    *end = '\0';
    return line;
}

char *lines_next(line_reader *lines) {
    for (char *line; (line = lines_next_raw(lines));)
        if (*(line = line_trim(line)))
            return line;
    return NULL;
}

/* A no-break space comes along with text that is pasted from a page. */
char *line_trim(char *line) {
    while (*line == ' ' || *line == '\t' || strncmp(line, "\xc2\xa0", 2) == 0)
        line += *line == '\xc2' ? 2 : 1;
    char *end = line + strlen(line);
    while (end > line && (end[-1] == ' ' || end[-1] == '\t' ||
                          (end - line > 1 && strncmp(end - 2, "\xc2\xa0", 2) == 0)))
        end -= end[-1] == '\xa0' ? 2 : 1;
    *end = '\0';
    return line;
}

char *line_take_word(char **line) {
    char *word = *line, *end = word + strcspn(word, BLANKS);
    *line = end + strspn(end, BLANKS);
    *end = '\0';
    return word;
}

bool line_to_number(const char *text, double *value) {
    char plain[64];
    size_t length = strlen(text);
    if (length >= sizeof plain || text[strspn(text, "0123456789+-.,eE")])
        return false;
    memcpy(plain, text, length + 1);
    char *comma = strchr(plain, ',');
    if (comma)
        *comma = '.';
    return text_to_double(plain, value) && isfinite(*value);
}
