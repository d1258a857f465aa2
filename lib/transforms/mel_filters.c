#include "transforms/mel_filters.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"

#define SLANEY_KNEE_HZ 1000.0
#define SLANEY_KNEE_MEL 15.0
#define SLANEY_STEP                                                                                \
    (log(6.4) / 27) /* of the frequency's logarithm, for each mel above the knee                   \
                     */

/* Only ratios of mels matter, so the other scale needs no factor. */
static double to_mel(bank_style style, double hz) {
    if (style != BANK_SLANEY)
        return log1p(hz / 700);
    return hz < SLANEY_KNEE_HZ ? hz * SLANEY_KNEE_MEL / SLANEY_KNEE_HZ
                               : SLANEY_KNEE_MEL + log(hz / SLANEY_KNEE_HZ) / SLANEY_STEP;
}

static double to_hz(bank_style style, double mel) {
    if (style != BANK_SLANEY)
        return 700 * expm1(mel);
    return mel < SLANEY_KNEE_MEL ? mel * SLANEY_KNEE_HZ / SLANEY_KNEE_MEL
                                 : SLANEY_KNEE_HZ * exp((mel - SLANEY_KNEE_MEL) * SLANEY_STEP);
}

/* Filter i rises from corner i to corner i + 1. In the unit in which its sides are straight. */
static double corner(const bank *bank, int index) {
    double low = to_mel(bank->style, bank->low), high = to_mel(bank->style, bank->high);
    double mel = low + (high - low) * index / (bank->count + 1);
    return bank->style == BANK_KALDI ? mel : to_hz(bank->style, mel);
}

static mel_filter add_filter(const bank *bank, int index, spectrogram *gram) {
    double left = corner(bank, index), top = corner(bank, index + 1);
    double right = corner(bank, index + 2);
    double height = bank->style == BANK_SLANEY ? 2 / (right - left) : 1;
    mel_filter filter = {.weights_at = gram->weight_count};
    for (int bin = 0; bin <= gram->n_fft / 2; bin++) {
        double at = bin * bank->bin_width;
        at = bank->style == BANK_KALDI ? to_mel(bank->style, at) : at;
        double weight = fmin((at - left) / (top - left), (right - at) / (right - top));
        if (!(weight > 1e-9)) /* a bin on a corner, but for rounding */
            continue;
        if (filter.count++ == 0)
            filter.first = bin;
        gram->weights[gram->weight_count++] = (float)(weight * height);
    }
    return filter;
}

collate_status filters_make(const bank *bank, spectrogram *gram, collate_error *error) {
    gram->filters = calloc((size_t)bank->count, sizeof *gram->filters);
    gram->weights = calloc((size_t)gram->n_fft + 2, sizeof(float)); /* a bin is in two at most */
    if (!gram->filters || !gram->weights)
        return FAIL_MEMORY(error);
    gram->filter_count = bank->count;
    int empty = 0;
    for (int i = 0; i < bank->count; i++) {
        gram->filters[i] = add_filter(bank, i, gram);
        empty += gram->filters[i].count == 0;
    }
    if (empty)
        log_message(
            COLLATE_LOG_WARNING,
            "%d of the %d mel filters lie between the bins of the FFT, and give a constant. "
            "Lower n_mels, or raise n_fft.",
            empty, bank->count);
    return COLLATE_OK;
}
