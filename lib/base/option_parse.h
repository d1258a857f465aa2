/* The option table, and turning one option's text into its setting. */
#pragma once

#include "base/buffer.h"
#include "base/settings.h"

typedef enum {
    KIND_BOOL,
    KIND_SWITCH,
    KIND_NUMBER,
    KIND_INTEGER,
    KIND_BYTES,
    KIND_CHOICE,
    KIND_TEXT,
    KIND_JSON,
    KIND_LIST,
    KIND_TEXTS,
    KIND_NUMBERS,
    KIND_FIELD_CHOICE,
    KIND_FIELD_INTEGER,
    KIND_FIELD_NUMBER,
    KIND_FIELD_TEXT
} option_kind;

typedef struct {
    collate_option info;
    option_kind kind;
    size_t offset; /* in settings, or in a transform's struct */
    int64_t lowest, highest;
} option;

/* For the entries of a table. */
#define NONE .lowest = 0
#define RANGE(low, high) .lowest = (low), .highest = (high)
#define CHOICES(text) .info.type = (text)
#define TYPE_BOOL .info.type = "bool",
#define TYPE_SWITCH .info.type = "bool",
#define TYPE_NUMBER .info.type = "number",
#define TYPE_INTEGER .info.type = "integer",
#define TYPE_BYTES .info.type = "bytes",
#define TYPE_CHOICE
#define TYPE_TEXT .info.type = "text",
#define TYPE_JSON .info.type = "transforms",
#define TYPE_TEXTS .info.type = "texts",
#define TYPE_LIST .info.type = "list",
#define TYPE_NUMBERS .info.type = "list",
#define TYPE_FIELD_CHOICE
#define TYPE_FIELD_INTEGER .info.type = "integer",
#define TYPE_FIELD_TEXT .info.type = "text",
#define TYPE_FIELD_NUMBER .info.type = "number",

enum {
#define OPTION(name, ...) OPTION_##name,
#include "base/option_table.h"
#undef OPTION
    OPTION_COUNT
};

extern const option option_table[OPTION_COUNT];

collate_status option_find(const char *name, const option **found, collate_error *error);
/* `into` is the struct that the option's offset is for. On failure it is as it was. */
collate_status option_parse(const option *option, const char *text, bool from_config, void *into,
                            collate_error *error);
/* Appends a JSON value as it would be typed; an array becomes a comma-separated list. */
collate_status option_spell(const option *option, const struct json_t *value, buffer *text,
                            collate_error *error);
void option_clear(const option *option, void *in);
/* Gives a cleared option its default. That is a number or a choice, so it cannot fail. */
void option_reset(const option *option, void *in);
