/* The last stage: loading the items and writing them. */
#pragma once

#include "convert/pool.h"

typedef struct {
    int rate;             /* 0 until a record has one */
    collate_error origin; /* says which record that was */
} rate_tally;

typedef struct output {
    conversion *conversion;
    collate_writer *writer;
    collate_dataset
        *grown; /* if the writer is a part's, the dataset that is appended to; or NULL */
    pool *loaders;
    int64_t unknown_tokens;
    rate_tally main_rate;
    rate_tally *rates; /* one for each role */
    /* In place of telling the user of a record that is left out, or NULL. */
    collate_status (*note_left_out)(struct output *output, collate_event event, const char *text,
                                    collate_error *error);
} output;

/* Fails early if the dataset could not be written. */
collate_status output_check(const conversion *conversion, collate_error *error);
/* All of the stage, in one process. */
collate_status output_write(conversion *conversion, collate_error *error);

/* Its steps, for a process that has a share of the items. Run them under memory_guard. */
collate_status output_begin(output *output, conversion *conversion, collate_error *error);
/* The conversion's `writer` prepares these items, and must stay open until output_stop_loading. */
collate_status output_start_loading(output *output, int64_t first, int64_t end,
                                    collate_error *error);
/* Gives the next of them to the output's writer. */
collate_status output_take_next(output *output, collate_error *error);
void output_stop_loading(output *output);
collate_status output_finish(output *output, collate_error *error);
