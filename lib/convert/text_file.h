/* Text files as people save them, turned into UTF-8 with \n at the ends of lines. */
#pragma once

#include "convert/files.h"

#define BLANKS " \t"

/* The text is the caller's to change, and lasts as long as the conversion. */
collate_status text_file_decode(conversion *conversion, const char *path, span bytes, char **text,
                                collate_error *error);
/* Its messages name the file. */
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
