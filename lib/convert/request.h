/* The converter's options, checked and taken apart. */
#pragma once

#include "convert/arena.h"
#include "convert/plugin.h"

enum { CHANNELS_AVERAGE = -1, CHANNELS_KEEP = -2, MOST_VALUE_DIMS = COLLATE_MAX_DIMS - 1 };

typedef struct {
    const char *old, *replacement;
} path_rule;

typedef struct {
    const char *field; /* NULL for every field */
    int axis;          /* from the end, if negative */
} axis_rule;

typedef struct {
    const char *output, *labels, *weights, *classes, *tokens, *audio_field, *hdf5_group;
    const char *root, *encoding;
    setting_list columns, multi_label;
    int64_t time_unit, decimal_mark; /* or UNSET */
    int sample_rate;                 /* 0 to keep it */
    int channel;                     /* from 0, or CHANNELS_* */
    int subsampling;
    bool skip_bad, ctc_filter;
    bool rate_is_stated;                   /* by an input, and not by --sample-rate */
    bool has_one_audio_column;             /* audio_fields is given, and empty */
    bool computes_feats, computes_fft_mag; /* in place of the input's */
    buffer path_rules, axis_rules;
} request;

/* The request borrows from the call and the arena. */
collate_status request_read(request *request, const convert_call *call, arena *arena,
                            collate_error *error);
