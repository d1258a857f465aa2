/* The gains that depend on the samples, for the CPU and the CUDA kernels alike. */
#pragma once

#include <float.h>
#include <math.h>

#include "backend/op.h"

#define VARIANCE_GUARD 1e-7 /* as Wav2Vec2FeatureExtractor has it */

/* Over all the values that a term puts into the output, before its gain. */
typedef struct {
    double sum, squares, sizes, peak;
} term_totals;

/* A term adds (value - offset) * gain. */
typedef struct {
    float offset, gain;
} term_scale;

SHARED_INLINE double totals_measure(measure_kind measure, const term_totals *totals,
                                    int64_t values) {
    double count = values > 0 ? (double)values : 1, mean = totals->sum / count;
    switch (measure) {
    case MEASURE_PEAK: return totals->peak;
    case MEASURE_RMS: return sqrt(totals->squares / count);
    case MEASURE_MEAN_ABS: return totals->sizes / count;
    case MEASURE_DEVIATION:
        return sqrt(fmax(totals->squares / count - mean * mean, 0.0) + VARIANCE_GUARD);
    default: return 1;
    }
}

/* Nothing can be set against silence, so as in Lhotse such a term is added as it is. */
SHARED_INLINE term_scale term_scale_of(const summing *how, const op_term *terms,
                                       const term_totals *totals, int term, int64_t width) {
    term_scale scale = {0, terms[term].gain};
    int64_t values = terms[term].count * width;
    if (how->measure == MEASURE_NONE || (how->is_relative && term == 0) || values == 0)
        return scale;
    double own = totals_measure(how->measure, &totals[term], values), reference = 1;
    if (how->is_relative)
        reference = totals_measure(how->measure, totals, terms->count * width);
    if (own == 0 || reference == 0)
        scale.gain = 1;
    else
        scale.gain = (float)fmin(scale.gain * reference / own, (double)FLT_MAX);
    if (how->measure == MEASURE_DEVIATION)
        scale.offset = (float)(totals[term].sum / (double)values);
    return scale;
}

/* What gives a convolved clip its energy back, from three sums of squares. It is 0 if the result is
 * only the FFT's rounding, which must not be made loud: the clip then stays as it was. */
SHARED_INLINE float convolved_gain(double clip, double response, double result) {
    if (result <= 1e-11 * clip * response || result == 0)
        return 0;
    return (float)fmin(sqrt(clip / result), (double)FLT_MAX);
}

/* Which channel of a response goes with a channel of the clip. */
SHARED_INLINE int response_channel(const op_term *response, int channel) {
    return response->channels > 1 ? channel : 0;
}
