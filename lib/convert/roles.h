/* Which fields are audio, and which run along time. The options audio_field, audio_fields and
 * field_rate say so, and so do the inputs: datasets, and tables with several columns of audio. */
#pragma once

#include "convert/survey.h"

typedef struct role {
    struct role *next;
    const char *field;
    bool is_audio; /* as by audio_fields */
    bool has_rate;
    double rate;
    const char *rate_origin; /* the dataset that has this rate; NULL if the option gives it */
} role;

void roles_take_options(conversion *conversion, const settings *settings);

/* NULL if nothing is said of the field. */
const role *roles_find(const conversion *conversion, const char *field);
bool roles_name_audio(const conversion *conversion, const char *field);

/* What the input at `path` says. An option wins over it, and two inputs must agree. They keep the
 * pointers that they are given. */
void roles_add_audio(conversion *conversion, const char *field);
collate_status roles_add_main_audio(conversion *conversion, const char *field,
                                    collate_error *error);
collate_status roles_add_rate(conversion *conversion, const char *path, const char *field,
                              double rate, collate_error *error);

/* For the survey: whether a column can have its role, and then which audio is the main one. */
collate_status roles_check(const conversion *conversion, const column *column,
                           collate_error *error);
void roles_settle_main_audio(conversion *conversion);

/* Says it all to the writer. */
collate_status roles_set_options(conversion *conversion, collate_options *options,
                                 collate_error *error);
