/* Triangular filters on a mel scale, as each of the tools that we follow lays them out. */
#pragma once

#include "backend/op.h"
#include "base/error.h"

typedef enum {
    BANK_NONE,
    BANK_HTK,   /* straight sides in Hz, and a height of 1 */
    BANK_KALDI, /* the same scale, with straight sides in mel */
    BANK_SLANEY /* linear up to 1 kHz, and an area of 1 */
} bank_style;

typedef struct {
    bank_style style;
    int count;
    double low, high, bin_width; /* in Hz */
} bank;

/* Sets the filters and weights of `gram`, which owns them even after a failure. */
collate_status filters_make(const bank *bank, spectrogram *gram, collate_error *error);
