/* What the rows of every kind of manifest mean, once a reader has made them items. */
#pragma once

#include "convert/audio_source.h"

/* The items start at `first`. Each has the audio of one column, whose name is in its source, and
 * the other columns as fields. This finds the audio, and applies the columns that speak of it. */
collate_status manifest_settle(conversion *conversion, const char *path, int64_t first,
                               collate_error *error);

/* The audio that the reader took from a column, or NULL if the row is bad or has none. */
audio_source *manifest_audio(const item *row);
/* Whether the field holds one number, or text that is one. */
bool field_to_number(const field *field, double *number);
/* Missing, null or an empty cell. `field` may be NULL. */
bool field_is_blank(const field *field);

/* Some rows whose files are opened, to see what the columns can mean. */
enum { MEASURED_ROWS = 24 };

typedef struct {
    const item *row;
    int64_t frames;
    int rate, channels;
} measured_row;

/* Takes rows from all over the manifest that have a value in `column`, and `extra` unless it is
 * NULL. Gives their number, which is 0 only if no such row has a file that can be read. */
int manifest_measure(conversion *conversion, item_range rows, const char *column, const item *extra,
                     measured_row measured[MEASURED_ROWS + 1]);

/* The steps of manifest_settle, each in a file of its own. */
collate_status audio_columns_settle(conversion *conversion, const char *path, item_range rows,
                                    collate_error *error);
collate_status time_columns_settle(conversion *conversion, const char *path, item_range rows,
                                   collate_error *error);
void channel_column_settle(conversion *conversion, const char *path, item_range rows);

/* Whether a column of this name gives the start of a segment. */
bool time_column_is_start(const char *name);
