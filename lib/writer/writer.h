/* What writer.c shares with private.c. */
#pragma once

#include "base/spool.h"
#include "writer/audio_fields.h"
#include "writer/growth.h"

typedef enum { WRITES_DATASET, WRITES_PART, WRITES_FIELDS } writer_kind;

struct collate_writer {
    collate_options *options;
    const settings *settings;
    writer_kind kind;
    staging staging;
    spool *spool;
    growth growth;
    deriver deriver;
    preparer preparer;
    audio_fields audio;
    index_builder builder;
    buffer values; /* the current record's, in the order of the fields */
    enum { ADDING, NAMING, ENDED } stage;
};

collate_status writer_open_as(writer_kind kind, const char *folder, const collate_options *options,
                              collate_writer **writer, collate_error *error);
collate_status writer_check_usable(const collate_writer *writer, collate_error *error);
/* These two are private.h's `is_full` and `add`. */
bool writer_is_full(const collate_writer *writer);
collate_status writer_add_prepared(collate_writer *writer, const collate_record *record,
                                   origin_list origins, const prepared_record *prepared,
                                   collate_error *error);
