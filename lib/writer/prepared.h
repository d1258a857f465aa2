/* The costly part of adding a record, done ahead on any thread: its computed fields and its coded
 * audio. It is only a short cut. The writer does again whatever is missing or does not fit. */
#pragma once

#include <pthread.h>

#include "writer/coding.h"
#include "writer/derive.h"

typedef struct {
    const settings *settings;
    int64_t codec;
    bool derives;
    pthread_mutex_t lock;
    struct idle_deriver *idle;
} preparer;

typedef struct prepared_record {
    collate_record stored; /* which borrows from the given record */
    int derived_rate;      /* as deriver_rate */
    coded_value *coded;    /* for each of its values; those without a codec were left */
    int64_t copied_bytes;
    buffer memory; /* `void *`, to be freed */
} prepared_record;

void preparer_start(preparer *preparer, const settings *settings, int64_t codec);
void preparer_free(preparer *preparer);

static inline bool preparer_has_work(const preparer *preparer) {
    return preparer->derives || preparer->codec != CODEC_RAW;
}

/* NULL if there is nothing to do, or after any failure. */
prepared_record *preparer_run(preparer *preparer, const collate_record *given, origin_list origins);
int64_t prepared_bytes(const prepared_record *prepared);
void prepared_free(prepared_record *prepared);

/* The origin of a field, unless the options change its samples. Otherwise NULL. */
const clip_origin *origin_find(origin_list origins, const settings *settings, const char *field);
