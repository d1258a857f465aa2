/* The fields that a run of records has in common. All zeros is a schema with no record yet. */
#pragma once

#include "base/dtype.h"
#include "base/input_rules.h"
#include "base/settings.h"
#include "base/size.h"
#include "base/string_set.h"

typedef struct {
    collate_field *fields;
    size_t count;
    int audio; /* the audio field's position, or -1 */
    int64_t records;
    string_set names;
} schema;

/* Checks a record against the earlier ones, or lets it settle the fields if it is the first.
 * `ordered` becomes its values as `const collate_value *`, in the order of the fields.
 * `audio_field` is the option of that name. A refusal is COLLATE_ERROR_RECORD. */
collate_status schema_check(schema *schema, const collate_record *record, const char *audio_field,
                            buffer *ordered, collate_error *error);
/* Counts one value of a checked record in; after the last, the caller counts `records` up. */
void schema_note(collate_field *field, const collate_value *value);
/* The rate that a checked record states for its audio, or 0. */
int schema_rate_of(const schema *schema, const collate_value *const *values);
/* The rate that it states for a further audio field, or 0. What it states inside another group,
 * such as the main audio's, does not count. */
int schema_further_rate_of(const schema *schema, size_t field, const collate_value *const *values);
void schema_free(schema *schema);

/* Refuses, with COLLATE_ERROR_RECORD, a name that no field can have. */
collate_status field_check_name(const char *name, collate_error *error);

/* Marks the audio field, by the option or else by its name, and gives its position or -1. */
collate_status fields_mark_audio(collate_field *fields, size_t count, const char *audio_field,
                                 int *audio, collate_error *error);
/* Applies the options audio_fields and field_rate. `*audio` is the main audio field or -1; if there
 * is none, the first of audio_fields becomes it. */
collate_status fields_put_on_clock(collate_field *fields, size_t count, const settings *settings,
                                   int *audio, collate_error *error);
/* The part of that which audio_fields alone does. */
collate_status fields_mark_further_audio(collate_field *fields, size_t count,
                                         const settings *settings, int *audio,
                                         collate_error *error);
/* Gives the main audio field's rate to the audio fields that have none. Call it last. */
void fields_share_rate(collate_field *fields, size_t count, int audio);
/* The value of a checked record that fields_mark_audio would choose, or NULL. */
const collate_value *record_find_audio(const collate_record *record, const char *audio_field);
/* The marked field that `audio_field` names or, if that is NULL, any; or -1. */
int fields_find_audio(const collate_field *fields, size_t count, const char *audio_field);
/* -1 if there is no such field. */
int fields_position(const collate_field *fields, size_t count, const char *name);
/* The audio, or else the array with the most elements, or else -1. */
int fields_main_array(const collate_field *fields, size_t count, int audio);
/* A field's position, or an error that names `option` and suggests the nearest field. */
collate_status fields_find(const collate_field *fields, size_t count, const char *option,
                           const char *name, int *position, collate_error *error);

/* Rows of an array, bytes of text without its zero, 1 for a number. */
int64_t value_length(const collate_value *value);

/* Elements in one step of an array's first axis; 1 for a number. */
static inline int64_t field_width(const collate_field *field) {
    return size_product(field->shape + 1, field->ndim - 1);
}

static inline int64_t value_elements(const collate_value *value) {
    return size_product(value->shape, value->ndim);
}
