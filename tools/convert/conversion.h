/* The state that the three stages of a conversion share.
 *
 * 1. input.h lists every input record as an item, without decoding anything large.
 * 2. survey.h settles what takes all items to know: keys, types, time axes, missing fields.
 * 3. output.h loads the items on all cores and writes them in their order. */
#pragma once

#include <pthread.h>

#include "base/string_set.h"
#include "convert/arena.h"

enum { CHANNELS_AVERAGE = -1, CHANNELS_KEEP = -2, MOST_CHANNELS = 8 };

typedef struct {
    const char *old, *replacement;
} path_rule;

typedef struct {
    const char *field; /* NULL for every field */
    int axis;          /* from the end, if negative */
} axis_rule;

/* What the command line asks for. */
typedef struct {
    const char *output, *labels, *weights, *classes, *tokens, *audio_field, *hdf5_group;
    int sample_rate; /* 0 to keep it */
    int channel;     /* from 0, or CHANNELS_* */
    int subsampling;
    bool skip_bad, ctc_filter, computes_feats;
    buffer path_rules, axis_rules;
} request;

/* A field whose values are to be ids of these names. */
typedef struct class_list {
    struct class_list *next;
    const char *field;
    string_set names;
} class_list;

typedef struct {
    request request;
    arena arena;             /* of the items; only the main thread adds to it */
    buffer items;            /* item * */
    buffer maps;             /* file_map: the files that items point into */
    buffer datasets;         /* collate_dataset *: those that items are read from */
    int64_t skipped_at_open; /* records of HDF5 files that never became items */
    class_list *classes;
    const char *label_field, *transcript_field; /* NULL if there is none */
    struct token_table *tokens;
    pthread_mutex_t note_lock;
    string_set notes;
    bool quiet;
} conversion;

void conversion_init(conversion *conversion);
void conversion_free(conversion *conversion);

/* These tell the user, once for each distinct message. Any thread may call them. */
bool tell_once(conversion *conversion, const char *kind, const char *text); /* whether it is new */
void note(conversion *conversion, const char *format, ...) PRINTF_LIKE(2, 3);

class_list *conversion_find_classes(const conversion *conversion, const char *field);
class_list *conversion_add_classes(conversion *conversion, const char *field);
