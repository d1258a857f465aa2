/* The draws of augmentation. Each is a function of the seed, the epoch and the record, so it is
 * the same on any rank and device, in any batch, and after a resume. */
#pragma once

#include "backend/transform.h"

typedef struct {
    uint64_t seed;
    int field;    /* the stored one that is cropped or resampled, or -1 */
    int64_t crop; /* the most rows that it then has; 0 for no crop */
    bool is_centred;
    const resampling *speeds; /* or NULL */
    double time_mask_width;   /* below 1, a share of the record */
    int64_t freq_mask_width, time_warp;
} augmentation;

/* What becomes of one record's value of that field. */
typedef struct {
    int64_t first, count; /* the stored rows that are read */
    int64_t length;       /* the rows that they give */
    int speed;            /* the resampler, or -1 if they stay as they are */
} excerpt;

excerpt augment_excerpt(const augmentation *augment, int64_t epoch, int64_t record, int64_t stored);
/* The excerpt's length alone. `epoch` can be one of the LENGTH_ values of lengths.h. */
int64_t augment_length(const augmentation *augment, int64_t epoch, int64_t record, int64_t stored);
/* The most stored rows that an excerpt of that length is made from. */
int64_t augment_most_read(const augmentation *augment, int64_t length);

/* Sets the warp of a clip whose own_frames is set, and fills in its masks. */
void augment_frames(const augmentation *augment, const transform_spec *spec, int64_t epoch,
                    int64_t record, clip_row *clip, mask_span *masks);
