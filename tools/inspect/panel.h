/* Painting one row of one tensor. Time runs to the right, over the batch's padded length. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PANEL_WIDTH = 560, PANEL_HEIGHT = 96 };

typedef struct {
    uint8_t red, green, blue;
} pixel;

typedef struct {
    const float *values; /* [length][width] */
    int64_t length, padded, width;
    float low, high; /* the values at the ends of the scale */
    bool is_audio;
} panel;

/* A width of 1 gives a curve, and audio one for each channel, with the first on top. Anything else
 * gives a heat map with the first bin at the bottom. The padding is hatched. `stride` is the pixels
 * in a line of the picture. */
void panel_paint(const panel *panel, pixel *corner, int64_t stride);
