#include "convert/text_file.h"

#include <iconv.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

/* The encoding that a byte order mark or a pattern of zero bytes shows; NULL for single bytes. */
static const char *wide_encoding(span bytes) {
    if (SPAN_STARTS_WITH(bytes, "\xff\xfe\0\0") || SPAN_STARTS_WITH(bytes, "\0\0\xfe\xff"))
        return "UTF-32";
    if (SPAN_STARTS_WITH(bytes, "\xff\xfe") || SPAN_STARTS_WITH(bytes, "\xfe\xff"))
        return "UTF-16";
    int64_t zeros[2] = {0, 0}, sample = size_min(bytes.size, 512);
    for (int64_t i = 0; i < sample; i++)
        zeros[i % 2] += bytes.data[i] == '\0';
    if (size_max(zeros[0], zeros[1]) <= sample / 4 || size_min(zeros[0], zeros[1]) > sample / 32)
        return NULL;
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

static collate_status recode(conversion *run, const char *encoding, span *bytes,
                             collate_error *error) {
    void *memory;
    TRY(arena_reserve(&run->arena, size_mul(bytes->size, 3), &memory, error));
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return FAIL_ERRNO(error, "cannot read %s text", encoding);
    char *from = (char *)bytes->data, *into = memory;
    size_t left = (size_t)bytes->size, room = 3 * left;
    size_t result = iconv(converter, &from, &left, &into, &room);
    iconv_close(converter);
    if (result == (size_t)-1)
        return FAIL(error, COLLATE_ERROR_DATA, "byte %td is not valid %s. Save the file as UTF-8",
                    from - bytes->data, encoding);
    *bytes = (span){memory, into - (char *)memory};
    return COLLATE_OK;
}

/* Also drops byte order marks, which joined files have at the start of any line. */
static collate_status copy_lines(conversion *run, span bytes, char **text, collate_error *error) {
    while (bytes.size > 0 && bytes.data[bytes.size - 1] == '\x1a') /* DOS's end of file */
        bytes.size--;
    if (memchr(bytes.data, '\0', (size_t)bytes.size))
        return FAIL(error, COLLATE_ERROR_DATA, "not a text file: it holds zero bytes");
    void *memory;
    TRY(arena_reserve(&run->arena, bytes.size + 1, &memory, error));
    char *into = *text = memory;
    for (int64_t i = 0; i < bytes.size; i++) {
        char byte = bytes.data[i];
        if (byte == '\xef' && span_has(bytes, i, "\xef\xbb\xbf", 3))
            i += 2;
        else if (byte != '\r')
            *into++ = byte;
        else if (!span_has(bytes, i, "\r\n", 2) && !span_has(bytes, i, "\r\r\n", 3))
            *into++ = '\n';
    }
    *into = '\0';
    return COLLATE_OK;
}

/* A file with some lines in UTF-8 and some not is damaged or mixed, not in an older encoding. */
static collate_status check_not_mixed(char *text, collate_error *error) {
    int64_t first_invalid = 0;
    bool has_valid = false;
    line_reader lines = {.rest = text};
    for (const char *line; (line = lines_next_raw(&lines));) {
        if (!text_is_utf8(line))
            first_invalid = first_invalid ? first_invalid : lines.number;
        else
            for (; *line; line++)
                has_valid |= (unsigned char)*line >= 0x80;
    }
    if (!has_valid)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "line %" PRId64 " is not UTF-8, though other lines are. Save the file as UTF-8",
                first_invalid);
}

collate_status text_file_decode(conversion *run, const char *path, span bytes, char **text,
                                collate_error *error) {
    const char *encoding = wide_encoding(bytes);
    if (encoding)
        TRY(recode(run, encoding, &bytes, error));
    TRY(copy_lines(run, bytes, text, error));
    if (text_is_utf8(*text))
        return COLLATE_OK;
    TRY(check_not_mixed(*text, error));
    TRY(recode(run, "WINDOWS-1252", &bytes, error));
    note(run, "%s is not UTF-8, and is read as Windows-1252. If it is not that, save it as UTF-8",
         path);
    return copy_lines(run, bytes, text, error);
}

collate_status text_file_read(conversion *run, const char *path, char **text,
                              collate_error *error) {
    span bytes;
    collate_status status = files_map(run, path, &bytes, error);
    if (status == COLLATE_OK)
        status = text_file_decode(run, path, bytes, text, error);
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
