/* The writer's care of audio: which fields are audio, their rates, and what is stored for them. */
#pragma once

#include "writer/index_builder.h"
#include "writer/prepared.h"

/* All zeros is one that has seen no record. */
typedef struct {
    buffer states; /* by the field's position */
    buffer coded;  /* `const coded_value *`: the current record's, as builder_add takes them */
    coding_tally tally;
} audio_fields;

/* A record on its way into a builder. */
typedef struct {
    const collate_value **values; /* in the order of the fields */
    origin_list origins;
    const prepared_record *prepared; /* that the values are of, or NULL */
} incoming_record;

/* For the first record, which settles the builder's fields. */
collate_status audio_fields_settle(audio_fields *audio, schema *schema, const settings *settings,
                                   collate_error *error);
/* Puts the stored form of each audio value in its place. A refused record leaves no trace. */
collate_status audio_fields_take(audio_fields *audio, index_builder *builder,
                                 const settings *settings, incoming_record *record,
                                 collate_error *error);
void audio_fields_warn_of_nan(const settings *settings, const collate_record *given,
                              const char *key);
void audio_fields_free(audio_fields *audio);
