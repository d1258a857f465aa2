/* Playing a clip at a random speed, with torchaudio's filter: a sinc under a Hann window. */
#include <math.h>
#include <stdlib.h>

#include "plan/lengths.h"
#include "transforms/table.h"

typedef struct {
    transform head;
    double factors[MOST_RATIOS];
} speed;

enum { ZERO_CROSSINGS = 6, PARTS = 1000 }; /* on each side; of a speed, which bounds its phases */
#define ROLL_OFF 0.99

static int common_divisor(int a, int b) {
    return b ? common_divisor(b, a % b) : a;
}

/* As a share of the input's Nyquist frequency. */
static double cut_off(const resampler *ratio) {
    return ROLL_OFF * fmin(ratio->from, ratio->to) / ratio->from;
}

static void fill_phases(const resampler *ratio, float *weights) {
    for (int phase = 0; phase < ratio->to; phase++) {
        double past = (double)(phase * ratio->from % ratio->to) / ratio->to;
        for (int tap = 1 - ratio->taps / 2; tap <= ratio->taps / 2; tap++) {
            double turn = M_PI * (tap - past) * cut_off(ratio);
            double window =
                fabs(turn) < M_PI * ZERO_CROSSINGS ? pow(cos(turn / ZERO_CROSSINGS / 2), 2) : 0;
            *weights++ = (float)((turn == 0 ? 1 : sin(turn) / turn) * window * cut_off(ratio));
        }
    }
}

static collate_status make_filters(const setting_list *factors, resampling *all,
                                   collate_error *error) {
    if (factors->count > MOST_RATIOS)
        return REFUSE(error, "option speed takes at most %d factors", MOST_RATIOS);
    for (; all->count < (int)factors->count; all->count++) {
        double factor = factors->items[all->count].real;
        int parts = (int)lround(factor * PARTS), divisor = common_divisor(parts, PARTS);
        if (factor < 0.5 || factor > 2 || fabs(factor * PARTS - parts) > 1e-3)
            return REFUSE(error,
                          "option speed: expected factors from 0.5 to 2 with at most three "
                          "decimals, not %.9g",
                          factor);
        resampler *ratio = &all->ratios[all->count];
        *ratio = (resampler){parts / divisor, PARTS / divisor, .weights_at = all->weight_count};
        ratio->taps = (int)size_round_up(2 * (int64_t)ceil(ZERO_CROSSINGS / cut_off(ratio)), 16);
        all->weight_count += ratio->to * ratio->taps;
    }
    all->weights = calloc((size_t)all->weight_count + 1, sizeof *all->weights);
    if (!all->weights)
        return FAIL_MEMORY(error);
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++)
        fill_phases(ratio, all->weights + ratio->weights_at);
    return COLLATE_OK;
}

static const resampler *draw_ratio(const transform *self, const draw_key *key) {
    random_stream random = draw_start(key, RANDOM_SPEED);
    return &self->op->resampling.ratios[random_below(&random, self->op->resampling.count)];
}

static int64_t scale(int64_t rows, int times, int over) {
    return size_ceil_div(size_mul(rows, times), over);
}

static int64_t length(const transform *self, const draw_key *key, int64_t samples) {
    if (key->epoch >= 0) {
        const resampler *ratio = draw_ratio(self, key);
        return scale(samples, ratio->to, ratio->from);
    }
    const resampling *all = &self->op->resampling;
    int64_t least = SIZE_HUGE, most = 0;
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++) {
        least = size_min(least, scale(samples, ratio->to, ratio->from));
        most = size_max(most, scale(samples, ratio->to, ratio->from));
    }
    return key->epoch == LENGTH_LEAST ? least : most;
}

static int64_t most_input(const transform *self, int64_t samples) {
    const resampling *all = &self->op->resampling;
    int64_t most = samples;
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++)
        most = size_max(most, scale(samples, ratio->from, ratio->to));
    return most;
}

static void choose(const transform *self, const draw_key *key, row_shape *row, row_shape *piece) {
    (void)piece;
    const resampler *ratio = draw_ratio(self, key);
    row->from *= ratio->from;
    row->to *= ratio->to;
    row->is_bypassed = ratio->from == ratio->to;
}

static void draw(const transform *self, const draw_key *key, clip_row *row, mask_span *masks) {
    (void)masks;
    row->ratio = draw_ratio(self, key) - self->op->resampling.ratios;
}

static int identify(const transform *self, json_t *identity) {
    json_t *factors = json_array();
    int failed = 0;
    for (int i = 0; i < self->op->resampling.count; i++)
        failed |= json_array_append_new(factors, json_real(((const speed *)self)->factors[i]));
    return json_object_set_new(identity, "speed", factors) | failed;
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    const setting_list *factors = &inputs->settings->speed;
    if (!factors->given)
        return COLLATE_OK;
    int audio = inputs->audio;
    speed *self;
    TRY(need_audio(inputs, "speed", error));
    TRY(pipeline_emit(pipeline, OP_RESAMPLE, "speed", audio, audio, error));
    TRY(pipeline_add(pipeline, &speed_transform, sizeof *self, audio, &self, error));
    TRY(make_filters(factors, &self->head.op->resampling, error));
    if (!is_loaded(inputs, audio))
        return REFUSE(error, "option speed works on audio, which the option fields leaves out. "
                             "Load the audio, and compute the rest with the option features.");
    for (size_t i = 0; i < factors->count; i++)
        self->factors[i] = factors->items[i].real;
    pipeline->lengths_vary |= factors->count > 1;
    pipeline->moved.option = "speed";
    pipeline->moved.field = audio;
    return COLLATE_OK;
}

const transform_type speed_transform = {.configure = configure,
                                        .augments = true,
                                        .length = length,
                                        .most_input = most_input,
                                        .choose = choose,
                                        .draw = draw,
                                        .identify = identify};
