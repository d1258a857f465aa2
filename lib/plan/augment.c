#include "plan/augment.h"

#include "base/random.h"
#include "base/size.h"
#include "plan/lengths.h"

static const resampler UNCHANGED = {.from = 1, .to = 1};

static int draw_speed(const augmentation *augment, int64_t epoch, int64_t record) {
    if (!augment->speeds)
        return -1;
    random_stream random = random_start(augment->seed, epoch, record, RANDOM_SPEED);
    return (int)random_below(&random, augment->speeds->count);
}

/* The crop is of the result, so that batches have the same length at every speed. */
static excerpt excerpt_at(const augmentation *augment, int speed, int64_t stored) {
    const resampler *by = speed < 0 ? &UNCHANGED : &augment->speeds->speeds[speed];
    excerpt cut = {0, stored, size_ceil_div(size_mul(stored, by->to), by->from),
                   by->from == by->to ? -1 : speed};
    if (augment->crop > 0 && cut.length > augment->crop) {
        cut.count = size_min(stored, size_ceil_div(size_mul(augment->crop, by->from), by->to));
        cut.length = augment->crop;
    }
    return cut;
}

excerpt augment_excerpt(const augmentation *augment, int64_t epoch, int64_t record,
                        int64_t stored) {
    excerpt cut = excerpt_at(augment, draw_speed(augment, epoch, record), stored);
    if (cut.count < stored) {
        random_stream random = random_start(augment->seed, epoch, record, RANDOM_CROP);
        cut.first = augment->is_centred ? (stored - cut.count) / 2
                                        : random_below(&random, stored - cut.count + 1);
    }
    return cut;
}

int64_t augment_length(const augmentation *augment, int64_t epoch, int64_t record, int64_t stored) {
    if (epoch == LENGTH_STORED)
        return stored;
    if (epoch >= 0 || !augment->speeds)
        return excerpt_at(augment, draw_speed(augment, epoch, record), stored).length;
    int64_t least = SIZE_HUGE, most = 0;
    for (int speed = 0; speed < augment->speeds->count; speed++) {
        int64_t length = excerpt_at(augment, speed, stored).length;
        least = size_min(least, length);
        most = size_max(most, length);
    }
    return epoch == LENGTH_LEAST ? least : most;
}

int64_t augment_most_read(const augmentation *augment, int64_t length) {
    int64_t most = length;
    for (int i = 0; augment->speeds && i < augment->speeds->count; i++) {
        const resampler *by = &augment->speeds->speeds[i];
        most = size_max(most, size_ceil_div(size_mul(length, by->from), by->to));
    }
    return most;
}

/* As in the SpecAugment paper: any width up to the widest, and then any place where it fits. */
static void draw_masks(random_stream random, int count, int64_t widest, int64_t room,
                       mask_span *masks) {
    for (int i = 0; i < count; i++) {
        int64_t width = random_below(&random, size_min(widest, room) + 1);
        masks[i] = (mask_span){(int32_t)random_below(&random, room - width + 1), (int32_t)width};
    }
}

/* Both sides of the moved frame keep at least one frame. */
static void draw_warp(random_stream random, int64_t reach, clip_row *clip) {
    if (reach == 0 || clip->own_frames <= 2 * reach + 1)
        return;
    clip->warp_from = reach + 1 + random_below(&random, clip->own_frames - 2 * reach - 1);
    clip->warp_to = clip->warp_from - reach + random_below(&random, 2 * reach + 1);
}

void augment_frames(const augmentation *augment, const transform_spec *spec, int64_t epoch,
                    int64_t record, clip_row *clip, mask_span *masks) {
    const finishing *steps = &spec->finishing;
    double width = augment->time_mask_width;
    int64_t widest = (int64_t)(width < 1 ? width * (double)clip->own_frames + 1e-9 : width);
    draw_masks(random_start(augment->seed, epoch, record, RANDOM_TIME_MASKS), steps->time_masks,
               widest, clip->own_frames, masks);
    draw_masks(random_start(augment->seed, epoch, record, RANDOM_FREQ_MASKS), steps->freq_masks,
               augment->freq_mask_width, spec->width, masks + steps->time_masks);
    draw_warp(random_start(augment->seed, epoch, record, RANDOM_TIME_WARP),
              steps->warps ? augment->time_warp : 0, clip);
    if (spec->spectrogram.dither != 0) {
        random_stream random = random_start(augment->seed, epoch, record, RANDOM_DITHER);
        clip->noise_key = random_next(&random);
    }
}
