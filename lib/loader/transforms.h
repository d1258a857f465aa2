/* The transforms that the options ask for, and the back end's instances of them. All zeros is a
 * set with none. A collator keeps one from call to call, since making them is slow. */
#pragma once

#include "backend/backend.h"
#include "base/settings.h"

typedef struct {
    bool is_defined;
    const char *name; /* of the field that it gives */
    size_t source;    /* the stored field that it reads */
    transform_spec spec;
    backend_transform *instance; /* for the sizes in `spec`, or NULL */
} transform;

/* The last gives no field: it stands between the audio and all that is made from it. */
enum { TRANSFORM_FOR_FFT_MAG, TRANSFORM_FOR_FEATS, TRANSFORM_FOR_SPEED, TRANSFORM_COUNT };

typedef struct {
    transform items[TRANSFORM_COUNT];
    const backend *backend;
    int rate;
} transforms;

/* Checks the options against the stored fields. What is defined already is kept if it fits. */
collate_status transforms_define(transforms *transforms, const settings *settings,
                                 const collate_field *fields, size_t count, int audio,
                                 collate_error *error);
collate_status transforms_define_speed(transforms *transforms, const settings *settings,
                                       const collate_field *fields, int audio,
                                       collate_error *error);
/* Makes sure of an instance for that many rows, of that largest and total source length. */
collate_status transform_reserve(transforms *transforms, transform *transform,
                                 const backend *backend, int64_t rows, int64_t longest, int64_t sum,
                                 collate_error *error);
void transforms_free(transforms *transforms);

/* The field that it gives, with upper bounds for its lengths. */
collate_field transform_field(const transform *transform, const collate_field *source);
/* The length of a record in that field. It never falls as `source_length` grows. */
int64_t transform_length(const transform *transform, int64_t source_length);
/* The length that it pads every batch to by itself, or 0. */
int64_t transform_fixed_length(const transform *transform);
