/* The file in which a finished part of a conversion says what its items came to. */
#pragma once

#include "convert/item.h"

/* In a buffer, as in the file, messages follow it: a collate_event as a byte, then the text. */
typedef struct {
    uint64_t checksum; /* of all that follows it */
    uint64_t stamp;    /* of the items' audio files */
    int64_t end;       /* of its items */
    int64_t written, filtered, skipped, unknown_tokens;
    double audio_seconds;
    coding_tally tally;
} part_report;

/* False unless the folder has a sound one. */
bool part_report_read(buffer *report, const char *folder, arena *memory);
collate_status part_report_add_message(buffer *report, collate_event event, const char *text,
                                       collate_error *error);
collate_status part_report_write(buffer *report, const char *folder, arena *memory,
                                 collate_error *error);
/* Passes its messages on to the user. */
collate_status part_report_tell(const buffer *report, conversion *conversion, collate_error *error);
