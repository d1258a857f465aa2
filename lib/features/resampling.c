/* The filters of the option speed: torchaudio's default, a sinc under a Hann window. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "features/definition.h"

enum { ZERO_CROSSINGS = 6, PARTS = 1000 }; /* on each side; of a speed, which bounds its phases */
#define ROLL_OFF 0.99

static int common_divisor(int a, int b) {
    return b ? common_divisor(b, a % b) : a;
}

/* As a share of the input's Nyquist frequency. */
static double cut_off(const resampler *speed) {
    return ROLL_OFF * fmin(speed->from, speed->to) / speed->from;
}

static void fill_phases(const resampler *speed, float *weights) {
    for (int phase = 0; phase < speed->to; phase++) {
        double past = (double)(phase * speed->from % speed->to) / speed->to;
        for (int tap = 1 - speed->taps / 2; tap <= speed->taps / 2; tap++) {
            double turn = M_PI * (tap - past) * cut_off(speed);
            double window =
                fabs(turn) < M_PI * ZERO_CROSSINGS ? pow(cos(turn / ZERO_CROSSINGS / 2), 2) : 0;
            *weights++ = (float)((turn == 0 ? 1 : sin(turn) / turn) * window * cut_off(speed));
        }
    }
}

collate_status define_resampling(const settings *settings, transform_spec *spec,
                                 collate_error *error) {
    resampling *all = &spec->resampling;
    if (settings->speed.count > MOST_SPEEDS)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option speed takes at most %d factors",
                    MOST_SPEEDS);
    for (; all->count < (int)settings->speed.count; all->count++) {
        double factor = settings->speed.items[all->count].real;
        int parts = (int)lround(factor * PARTS), divisor = common_divisor(parts, PARTS);
        if (factor < 0.5 || factor > 2 || fabs(factor * PARTS - parts) > 1e-3)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "option speed: expected factors from 0.5 to 2 with at most three decimals, "
                        "not %.9g",
                        factor);
        resampler *speed = &all->speeds[all->count];
        *speed = (resampler){parts / divisor, PARTS / divisor, .weights_at = all->weight_count};
        speed->taps = (int)size_round_up(2 * (int64_t)ceil(ZERO_CROSSINGS / cut_off(speed)), 16);
        all->weight_count += speed->to * speed->taps;
    }
    all->weights = calloc((size_t)all->weight_count + 1, sizeof *all->weights);
    if (!all->weights)
        return FAIL_MEMORY(error);
    for (const resampler *speed = all->speeds; speed < all->speeds + all->count; speed++)
        fill_phases(speed, all->weights + speed->weights_at);
    return COLLATE_OK;
}
