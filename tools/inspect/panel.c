#include "inspect/panel.h"

#include <math.h>

#include "base/size.h"

enum { MOST_CURVES = 16 };

static const pixel PAPER = {255, 255, 255}, INK = {30, 80, 160}, NOT_FINITE = {0, 255, 0};
static const pixel HATCH[] = {{225, 225, 225}, {190, 190, 190}};

static float share_of(const panel *panel, float value) {
    float share =
        panel->high > panel->low ? (value - panel->low) / (panel->high - panel->low) : 0.5f;
    return fminf(fmaxf(share, 0), 1);
}

static uint8_t between(uint8_t from, uint8_t to, float share) {
    return (uint8_t)lroundf((float)from + share * (float)(to - from));
}

/* It grows brighter all the way, so that it reads in grey too. */
static pixel heat(float share) {
    static const pixel stops[] = {
        {5, 5, 20}, {80, 20, 120}, {185, 55, 110}, {250, 140, 70}, {252, 250, 190}};
    enum { SPANS = COUNT_OF(stops) - 1 };
    int at = share < 1 ? (int)(share * SPANS) : SPANS - 1;
    float rest = share * SPANS - (float)at;
    return (pixel){between(stops[at].red, stops[at + 1].red, rest),
                   between(stops[at].green, stops[at + 1].green, rest),
                   between(stops[at].blue, stops[at + 1].blue, rest)};
}

static void paint_curve(const panel *panel, int64_t channel, int64_t first, int64_t end,
                        pixel *column, int64_t stride) {
    float low = 1, high = 0;
    bool finite = true;
    for (int64_t i = first; i < end; i++) {
        float value = panel->values[i * panel->width + channel];
        finite &= isfinite(value) != 0;
        low = fminf(low, share_of(panel, value));
        high = fmaxf(high, share_of(panel, value));
    }
    int64_t start = channel * PANEL_HEIGHT / panel->width;
    int64_t height = (channel + 1) * PANEL_HEIGHT / panel->width - start;
    long top = lroundf((1 - high) * (float)(height - 1));
    long bottom = lroundf((1 - low) * (float)(height - 1));
    for (int64_t y = 0; y < height; y++)
        column[(start + y) * stride] = !finite ? NOT_FINITE : y >= top && y <= bottom ? INK : PAPER;
}

static void paint_heat(const panel *panel, int64_t first, int64_t end, pixel *column,
                       int64_t stride) {
    for (int y = 0; y < PANEL_HEIGHT; y++) {
        int64_t low = y * panel->width / PANEL_HEIGHT;
        int64_t high = size_max((y + 1) * panel->width / PANEL_HEIGHT, low + 1);
        float sum = 0;
        for (int64_t frame = first; frame < end; frame++)
            for (int64_t bin = low; bin < high; bin++)
                sum += panel->values[frame * panel->width + bin];
        float mean = sum / (float)((end - first) * (high - low));
        column[(PANEL_HEIGHT - 1 - y) * stride] =
            isfinite(mean) ? heat(share_of(panel, mean)) : NOT_FINITE;
    }
}

void panel_paint(const panel *panel, pixel *corner, int64_t stride) {
    for (int x = 0; x < PANEL_WIDTH; x++) {
        int64_t first = x * panel->padded / PANEL_WIDTH;
        int64_t end =
            size_min(size_max((x + 1) * panel->padded / PANEL_WIDTH, first + 1), panel->length);
        /* A curve joins each value to the one before, but only in the first of its pixels. */
        bool is_new = x > 0 && first > (x - 1) * panel->padded / PANEL_WIDTH;
        int64_t joined = first - is_new;
        if (first >= end || panel->width == 0)
            for (int y = 0; y < PANEL_HEIGHT; y++)
                corner[y * stride + x] = HATCH[(x + y) % 8 == 0];
        else if (panel->width == 1 || (panel->is_audio && panel->width <= MOST_CURVES))
            for (int64_t channel = 0; channel < panel->width; channel++)
                paint_curve(panel, channel, joined, end, corner + x, stride);
        else
            paint_heat(panel, first, end, corner + x, stride);
    }
}
