/* The ops: all that a back end knows. An op_call tells it to build one output from a table of rows.
 *
 * Padding needs nothing more. Each other op is described once, at open, by an op_spec, from which
 * the back end makes an instance; and each call adds a clip_row for each of its rows. */
#pragma once

#include "base/dtype.h"
#include "collate.h"

#define PAD_ROW_ALIGNMENT 16 /* kernels may read a row's memory out to multiples of this */

typedef enum { LAYOUT_PADDED, LAYOUT_TIME_MAJOR, LAYOUT_PACKED } pad_layout;

typedef struct {
    const char *source; /* its values, in the back end's memory */
    int64_t begin;      /* its first element in the output; not used for time-major */
    int64_t count;      /* elements */
    int64_t dtype;      /* as stored, which can differ between rows */
} pad_row;

typedef struct op_instance op_instance;

typedef struct {
    void *out;       /* on a 64-byte boundary */
    int64_t total;   /* elements in `out` */
    int64_t span;    /* elements that one row has with its padding; if packed, the most */
    int64_t width;   /* elements in one time step */
    int64_t rows_at; /* where the pad_row table lies in the stage */
    int64_t row_count;
    uint64_t pad_bits; /* one element of padding, repeated to fill the word */
    collate_dtype dtype;
    pad_layout layout;
    bool audio;            /* see element_convert */
    bool is_mask;          /* every element of a row is true, and there is no source */
    op_instance *instance; /* if not NULL, it computes the rows, from: */
    int64_t clips_at;      /* a clip_row table in the stage */
} op_call;

enum { LONGEST_OP_ROW = 1 << 29, MOST_EDITED_BINS = 1 << 20 }; /* so that int will do */
enum { LARGEST_FFT = 16384 };

typedef enum {
    OP_SPECTRUM,    /* audio to the magnitude of its FFT */
    OP_FEATURES,    /* audio to a spectrogram, with frame edits */
    OP_FRAME_EDITS, /* those alone, on stored frames */
    OP_RESAMPLE     /* audio to float32 rows, which only other ops read */
} op_kind;

typedef enum { EDGES_SNIP, EDGES_REFLECT, EDGES_ZEROS, EDGES_SYMMETRIC } edge_rule;

typedef struct {
    int32_t first, count; /* in bins */
    int32_t weights_at, unused;
} mel_filter;

enum { WINDOW_SLACK = 4 }; /* zeros, so that it can be read four at a time */

/* Where the window lies within the FFT changes no magnitude, so it always lies at the start. */
typedef struct spectrogram {
    int n_fft, win_length, hop;
    int first;             /* the sample at which frame 0's window starts */
    int bias;              /* N samples have (N + bias) / hop frames */
    int64_t fixed_samples; /* if not 0, a clip is cut or filled with zeros to this length */
    edge_rule edges;
    bool per_frame; /* Kaldi's way: each frame loses its mean, and is pre-emphasised by itself */
    bool log;       /* log_gain * ln(max(x + log_add, log_floor)) + log_bias */
    float dither, preemphasis, log_add, log_floor, log_gain, log_bias;
    int filter_count, weight_count; /* with no filters, the output is the magnitude */
    float *window; /* n_fft + WINDOW_SLACK values, with the input's scale in them */
    mel_filter *filters;
    float *weights;
} spectrogram;

/* What is done to a record's frames once they exist, in this order. */
typedef struct frame_edits {
    float range;   /* if not 0, no value is further than this below the record's largest */
    float silence; /* the value of the frames after those that were computed */
    bool warps;
    bool by_record; /* normalise by the record's own statistics, or else by: */
    float *moments; /* each bin's mean, then each bin's 1 / deviation; or NULL */
    int time_masks, freq_masks;
    float mask_value;
} frame_edits;

#define DEVIATION_GUARD 1e-5f /* is added to a deviation, as NeMo does */

enum { MOST_RATIOS = 16 };

/* Output j is the sum over t of weights[j % to][t] * input[j * from / to + t - taps / 2 + 1]. */
typedef struct {
    int from, to, taps; /* `taps` is a multiple of 16 */
    int weights_at;
} resampler;

typedef struct resampling {
    int count, weight_count;
    resampler ratios[MOST_RATIOS];
    float *weights;
} resampling;

typedef struct {
    op_kind kind;
    int width;                  /* of a frame of the output */
    int64_t rows, longest, sum; /* the most rows, and their largest and total source length */
    struct spectrogram spectrogram;
    struct frame_edits edits;
    struct resampling resampling;
} op_spec;

typedef struct {
    int32_t first, count;
} mask_span;

typedef struct {
    const char *source;
    int64_t length, dtype;      /* samples or stored frames; as stored */
    int64_t frames;             /* to compute */
    int64_t frames_before;      /* in the earlier rows */
    int64_t own_frames;         /* that count in statistics: the row's length */
    int64_t warp_from, warp_to; /* the frame that the warp moves, and where to */
    int64_t masks_at;           /* in the stage: its mask_spans, those in time first */
    int64_t ratio;              /* which resampler */
    uint64_t noise_key;
    int64_t unused; /* keeps a table of them a multiple of PAD_ROW_ALIGNMENT */
} clip_row;

static inline size_t edits_count_masks(const frame_edits *steps) {
    return (size_t)steps->time_masks + (size_t)steps->freq_masks;
}

/* Whether editing a frame needs other frames. */
SHARED_INLINE bool edits_need_record(const frame_edits *edits) {
    return edits->range != 0 || edits->warps || edits->by_record;
}

/* Complex points in a frame's FFT. Pairs of samples make one, unless their number is odd. */
SHARED_INLINE int spectrogram_points(const spectrogram *gram) {
    return gram->n_fft % 2 ? gram->n_fft : gram->n_fft / 2;
}

SHARED_INLINE int64_t spectrogram_length(const spectrogram *gram, int64_t samples) {
    if (gram->fixed_samples && samples > gram->fixed_samples)
        samples = gram->fixed_samples;
    return samples > 0 && samples + gram->bias > 0 ? (samples + gram->bias) / gram->hop : 0;
}

/* The frames to compute: with a fixed length, all that see any of the clip. */
SHARED_INLINE int64_t spectrogram_frames(const spectrogram *gram, int64_t samples) {
    if (!gram->fixed_samples || samples == 0)
        return spectrogram_length(gram, samples);
    int64_t touched = (samples - gram->first + gram->hop - 1) / gram->hop;
    int64_t all = spectrogram_length(gram, gram->fixed_samples);
    return touched < all ? touched : all;
}

SHARED_INLINE int64_t spectrum_length(int64_t samples) {
    return samples > 0 ? samples / 2 + 1 : 0;
}

/* The least size of the circular convolution in Bluestein's algorithm, for those bins alone. */
SHARED_INLINE int64_t spectrum_points(int64_t samples) {
    return samples + samples / 2 + 1;
}

/* The most frames that a batch can have. */
static inline int64_t op_most_frames(const op_spec *spec) {
    const spectrogram *gram = &spec->spectrogram;
    if (spec->kind == OP_FRAME_EDITS)
        return spec->sum;
    int64_t by_rows = spec->rows * spectrogram_frames(gram, spec->longest);
    int64_t by_sum = spec->sum / gram->hop + spec->rows * (2 + gram->n_fft / gram->hop);
    return by_rows < by_sum ? by_rows : by_sum;
}
