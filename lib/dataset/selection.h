/* Which fields are delivered, and in what type: the options `fields` and `dtype`. */
#pragma once

#include "base/settings.h"

typedef struct {
    bool wanted;
    collate_dtype dtype;
} field_choice;

/* Whether a field of this name is delivered, or is needed to compute one. */
bool selection_includes(const settings *settings, const char *field);
/* Fills one choice per field. */
collate_status selection_make(const collate_field *fields, size_t count, const settings *settings,
                              field_choice *choices, collate_error *error);
/* Whether the option `fields` asks for it. */
bool selection_wants(const settings *settings, const char *field);
/* Whether a name in that option stands for the field: its own, or one that it is nested under. */
bool selection_names(const char *name, const char *field);
