/* The options as typed values, with their defaults filled in. */
#pragma once

#include "base/buffer.h"

#define UNSET (-1) /* an integer option with no default that was not given */

enum { TAIL_REPEAT, TAIL_DROP, TAIL_UNEVEN };
enum { WEIGHTS_BY_RECORDS, WEIGHTS_BY_SECONDS };
enum { BUDGET_PADDED, BUDGET_TOTAL };
enum { SORT_NONE, SORT_DESCENDING };
enum {
    FEATURES_STFT,
    FEATURES_MEL,
    FEATURES_KALDI,
    FEATURES_WHISPER,
    FEATURES_NEMO,
    FEATURES_HIFIGAN,
    FEATURES_VOCOS
};
#define FEATURE_KINDS "stft|mel|kaldi_fbank|whisper|nemo|hifigan|vocos"
enum { NORMALIZE_NONE, NORMALIZE_UTTERANCE, NORMALIZE_GLOBAL };
enum { CODEC_RAW, CODEC_FLAC, CODEC_KEEP, CODEC_LINK };
enum { UNIT_SECONDS, UNIT_MILLISECONDS, UNIT_SAMPLES };
enum { DECIMAL_POINT, DECIMAL_COMMA };
enum { IO_PREAD, IO_MMAP };
enum { BAD_RECORD_ERROR, BAD_RECORD_SKIP };

/* One field's value of a per-field option, or one name of a list. */
typedef struct {
    char *field;
    const char *text; /* lies behind `field`, in its memory */
    int64_t integer;  /* also a choice's position */
    double real;
    bool is_real;     /* a number that `integer` does not hold */
    bool from_config; /* so a value that is set directly replaces it */
} setting_item;

typedef struct {
    setting_item *items;
    size_t count;
    bool given;
} setting_list;

#define SETTING_BOOL bool
#define SETTING_SWITCH int64_t /* a bool that can be UNSET */
#define SETTING_NUMBER double  /* NaN if it has no default and was not given */
#define SETTING_INTEGER int64_t
#define SETTING_BYTES int64_t
#define SETTING_CHOICE int64_t
#define SETTING_TEXT char *
#define SETTING_JSON struct json_t *
#define SETTING_LIST setting_list
#define SETTING_TEXTS setting_list   /* whose items have only `field` */
#define SETTING_NUMBERS setting_list /* whose items have only `real` */
#define SETTING_FIELD_CHOICE setting_list
#define SETTING_FIELD_INTEGER setting_list
#define SETTING_FIELD_NUMBER setting_list
#define SETTING_FIELD_TEXT setting_list

/* What is computed from a dataset's fields, for whoever opens it to say. */
typedef struct {
    bool (*reads)(const void *context, const char *field); /* even if it is not delivered */
    bool (*gives)(const void *context, const char *name);  /* for `fields` and `dtype` to name */
    const void *context;
    bool reads_audio;
    bool resamples; /* so audio may differ in rate */
} field_user;

typedef struct settings {
#define OPTION(name, topic, kind, ...) SETTING_##kind name;
#include "base/option_table.h"
#undef OPTION
    /* These are no options. */
    const collate_options *options; /* that these are of, or NULL */
    const field_user *user;         /* can be NULL */
    buffer subset_positions; /* int64_t, in place of `subset`; given unless its data is NULL */
} settings;

/* The settings inside `options`, or the defaults for NULL. */
const settings *settings_of(const collate_options *options);
/* A copy in which what `reader` (COLLATE_FOR_*) does not read is at its default. It borrows. */
settings settings_for(const settings *all, unsigned reader);
/* NULL if the list does not name the field. */
const setting_item *setting_find(const setting_list *list, const char *field);
collate_status options_copy(const collate_options *options, collate_options **copy,
                            collate_error *error);
typedef bool (*option_filter)(const collate_option *option);
collate_status options_copy_some(const collate_options *options, option_filter wants,
                                 collate_options **copy, collate_error *error);
/* Of those options as they were given, in their order. */
uint64_t options_checksum(const collate_options *options, option_filter wants);
