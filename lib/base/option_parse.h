/* The option table, and turning one option's text into its setting. */
#pragma once

#include "base/settings.h"

typedef enum {
    KIND_BOOL,
    KIND_SWITCH,
    KIND_NUMBER,
    KIND_INTEGER,
    KIND_BYTES,
    KIND_CHOICE,
    KIND_TEXT,
    KIND_LIST,
    KIND_TEXTS,
    KIND_NUMBERS,
    KIND_FIELD_CHOICE,
    KIND_FIELD_INTEGER,
    KIND_FIELD_NUMBER
} option_kind;

typedef struct {
    collate_option info;
    option_kind kind;
    size_t offset; /* in settings */
    int64_t lowest, highest;
} option;

enum {
#define OPTION(name, ...) OPTION_##name,
#include "base/option_table.h"
#undef OPTION
    OPTION_COUNT
};

extern const option option_table[OPTION_COUNT];

collate_status option_find(const char *name, const option **found, collate_error *error);
/* On failure `into` is as it was. */
collate_status option_parse(const option *option, const char *text, bool from_config,
                            settings *into, collate_error *error);
void option_clear(const option *option, settings *in);
