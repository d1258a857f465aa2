/* Labels that are class names. */
#pragma once

#include "convert/item.h"

/* What tells class names from transcripts, among labels that are text. */
typedef struct {
    string_set distinct;
    int64_t count, words;
} label_tally;

/* Reads --classes, a dataset or a text file of names, for the label field. */
collate_status classes_read(conversion *conversion, collate_error *error);
void classes_tally(const conversion *conversion, label_tally *tally, const collate_record *record);
collate_status classes_store(conversion *conversion, const label_tally *tally,
                             collate_writer *writer, collate_error *error);
