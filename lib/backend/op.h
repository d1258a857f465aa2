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
    OP_FRAME_EDITS, /* those alone, on frames that exist */
    /* These write no tensor, but only packed rows, which are then padded or read by other ops. */
    OP_RESAMPLE,
    OP_SUM,      /* pieces, each with its gain and its place */
    OP_CONVOLVE, /* with an impulse response, which is the second term */
    OP_GATHER,   /* steps of the input in another order; unlike the others it keeps their type */
    OP_KINDS
} op_kind;

typedef enum { EDGES_SNIP, EDGES_REFLECT, EDGES_ZEROS, EDGES_SYMMETRIC } edge_rule;

typedef struct {
    int32_t first, count; /* in bins */
    int32_t weights_at, unused;
} mel_filter;

/* Where the window lies within the FFT changes no magnitude, so it always lies at the start. */
typedef struct spectrogram {
    int n_fft, win_length, hop;
    int first;             /* the sample at which frame 0's window starts */
    int bias;              /* N samples have (N + bias) / hop frames */
    int64_t fixed_samples; /* if not 0, a clip is cut or filled with zeros to this length */
    edge_rule edges;
    bool per_frame;  /* Kaldi's way: each frame loses its mean, and is pre-emphasised by itself */
    bool log;        /* log_gain * ln(max(x + log_add, log_floor)) + log_bias */
    bool takes_root; /* of the power + root_add, before any filters */
    float dither, preemphasis, root_add, log_add, log_floor, log_gain, log_bias;
    int filter_count, weight_count;
    float *window; /* n_fft values with the input's scale in them, and a zero to complete a pair */
    mel_filter *filters;
    float *weights;
} spectrogram;

/* What is done to a record's frames once they exist, in this order. */
typedef struct frame_edits {
    float range;   /* if not 0, no value is further than this below the record's largest */
    float silence; /* the value of the frames after those that were computed */
    bool warps;
    bool masks_with_mean; /* of the record, in place of mask_value; nothing else is then done */
    bool by_frame;        /* normalise each stored frame by its own values; only masks can follow */
    bool keeps_scale;     /* by_record takes only the mean away */
    bool by_record;       /* normalise by the record's own statistics, or else by: */
    float *moments;       /* each bin's mean, then each bin's 1 / deviation; or NULL */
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

enum { MOST_TERMS = 17 };

/* What each term's gain is divided by. MEASURE_DEVIATION also takes its mean away. */
typedef enum {
    MEASURE_PEAK,
    MEASURE_RMS,
    MEASURE_MEAN_ABS,
    MEASURE_NONE,
    MEASURE_DEVIATION
} measure_kind;

typedef struct summing {
    measure_kind measure;
    bool is_relative; /* gains are multiplied by the first term's measure */
    bool is_audio;    /* see element_convert */
    bool has_ids;     /* a term is 1 at the places that its source lists */
} summing;

typedef enum { GATHER_ZEROS, GATHER_REPEAT, GATHER_STACK, GATHER_SUBSTITUTE } gather_rule;

typedef struct gathering {
    gather_rule rule;
    int joined, stride; /* steps of the input in one of the output, and from one to the next */
    int substitutions;
} gathering;

typedef struct {
    op_kind kind;
    int width;                  /* of a frame of the output */
    int64_t rows, longest, sum; /* the most rows, and their largest and total source length */
    struct spectrogram spectrogram;
    struct frame_edits edits;
    int term_count; /* if not 0, a row has a term for each input */
    int64_t longest_response;
    bool shifts_to_peak; /* of the response, so that the clip is not delayed */
    struct resampling resampling;
    struct summing summing;
    struct gathering gathering;
} op_spec;

/* A mask, or frames that give way to those that lie `back` before them. */
typedef struct {
    int32_t first, count, back;
} frame_span;

enum { CHANNELS_AS_THEY_ARE = -1, CHANNELS_AVERAGED = -2 }; /* one channel serves them all */

/* Steps `place` to `place + count` of the output get the source, as often as it fits. */
typedef struct {
    const char *source;
    int64_t length, place, count;
    float gain;
    int32_t dtype, channels, channel;
} op_term;

typedef struct {
    const char *source;
    int64_t length, dtype;      /* samples or stored frames; as stored */
    int64_t frames;             /* to compute */
    int64_t frames_before;      /* in the earlier rows */
    int64_t own_frames;         /* that count in statistics: the row's length */
    int64_t warp_from, warp_to; /* the frame that the warp moves, and where to */
    int64_t spans_at;           /* in the stage: its frame_spans, those in time first */
    int64_t terms_at;           /* in the stage: its op_terms */
    int64_t ratio;              /* which resampler */
    int64_t first, skipped;     /* outputs before the row's, and inputs before the source's */
    uint64_t noise_key;
} clip_row;

static inline bool op_can_write_tensor(const op_spec *spec) {
    return spec->kind < OP_RESAMPLE;
}

static inline size_t op_count_spans(const op_spec *spec) {
    return (size_t)spec->edits.time_masks + (size_t)spec->edits.freq_masks +
           (size_t)spec->gathering.substitutions;
}

SHARED_INLINE bool edits_need_moments(const frame_edits *edits) {
    return edits->by_record || edits->masks_with_mean;
}

/* Whether editing a frame needs other frames. */
SHARED_INLINE bool edits_need_record(const frame_edits *edits) {
    return edits->range != 0 || edits->warps || edits_need_moments(edits);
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
