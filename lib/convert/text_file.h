/* Text files as people save them, turned into UTF-8 with \n at the ends of lines. */
#pragma once

#include "convert/files.h"

#define BLANKS " \t"

/* Refuses a name that iconv does not know. NULL is UTF-8. */
collate_status text_check_encoding(const char *encoding, collate_error *error);
/* The bytes are in the encoding that their byte order mark names, else in that of --encoding, else
 * in UTF-8. The text is the caller's to change. Any thread may call it, with an arena of its own.
 */
collate_status text_decode(const conversion *conversion, arena *arena, span bytes, char **text,
                           collate_error *error);
/* The same for a file, in the conversion's arena. Its messages name the file. */
collate_status text_file_read(conversion *conversion, const char *path, char **text,
                              collate_error *error);

typedef struct {
    char *rest;
    int64_t number; /* of the line that was returned last, from 1 */
} line_reader;

/* Cuts off the next line as it is; NULL at the end. */
char *lines_next_raw(line_reader *lines);
/* The same, without blanks at its ends, and passing over blank lines. */
char *lines_next(line_reader *lines);
/* Cuts the first word off `*line` and moves that to the next one. "" if there is none. */
char *line_take_word(char **line);
char *line_trim(char *line);
/* A finite number, with a point or a comma as its decimal mark. */
bool line_to_number(const char *text, double *value);
