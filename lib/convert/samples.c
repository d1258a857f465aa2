#include "convert/samples.h"

#include <inttypes.h>
#include <soxr.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "codec/channels.h"
#include "convert/audio.h"

enum { MOST_RATE_RATIO = 1000 };

static collate_status to_float32(job *work, collate_value *value, collate_error *error) {
    if (value->dtype == COLLATE_FLOAT32 && (uintptr_t)value->data % sizeof(float) == 0)
        return COLLATE_OK;
    int64_t count = size_product(value->shape, value->ndim);
    void *floats;
    TRY(arena_reserve(&work->arena, size_mul(count, sizeof(float)), &floats, error));
    convert_elements(floats, COLLATE_FLOAT32, value->data, value->dtype, count, true);
    value->data = floats;
    value->dtype = COLLATE_FLOAT32;
    return COLLATE_OK;
}

static collate_status average(job *work, collate_value *value, collate_error *error) {
    note(work->conversion, "audio with several channels is averaged to one. --channel=N takes one "
                           "of them, and --channel=keep all");
    TRY(to_float32(work, value, error));
    int64_t frames = value->shape[0], channels = value->shape[1];
    void *memory;
    TRY(arena_reserve(&work->arena, size_mul(frames, sizeof(float)), &memory, error));
    channels_reduce(memory, value->data, COLLATE_FLOAT32, frames, channels, CHANNELS_MEAN);
    value->data = memory;
    return COLLATE_OK;
}

static collate_status take_channel(job *work, collate_value *value, int channel,
                                   collate_error *error) {
    int64_t size = dtype_size(value->dtype);
    void *taken;
    TRY(arena_reserve(&work->arena, size_mul(value->shape[0], size), &taken, error));
    channels_reduce(taken, value->data, value->dtype, value->shape[0], value->shape[1], channel);
    value->data = taken;
    return COLLATE_OK;
}

static collate_status adjust_channels(job *work, collate_value *value, collate_error *error) {
    int wanted = work->conversion->request.channel;
    int64_t channels = value->ndim == 2 ? value->shape[1] : 1;
    if (wanted >= channels || channels == 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the audio has no channel %d: there are %" PRId64 ", counted from 0",
                    wanted < 0 ? 0 : wanted, channels);
    if (wanted == CHANNELS_KEEP && channels > MOST_CHANNELS)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the audio has %" PRId64 " channels, and at most %d can be kept", channels,
                    MOST_CHANNELS);
    if (channels > 1 && wanted == CHANNELS_KEEP)
        return COLLATE_OK;
    if (channels > 1)
        TRY(wanted >= 0 ? take_channel(work, value, wanted, error) : average(work, value, error));
    value->ndim = 1;
    return COLLATE_OK;
}

static collate_status resample(job *work, collate_value *value, int rate, collate_error *error) {
    double ratio = (double)rate / value->sample_rate;
    if (ratio > MOST_RATE_RATIO || ratio < 1.0 / MOST_RATE_RATIO)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "cannot resample from %d Hz to %d Hz: the limit is a factor of %d",
                    value->sample_rate, rate, MOST_RATE_RATIO);
    TRY(to_float32(work, value, error));
    int64_t channels = value->ndim == 2 ? value->shape[1] : 1;
    int64_t room = (int64_t)((double)value->shape[0] * ratio) + 2;
    void *resampled;
    TRY(arena_reserve(&work->arena, size_mul(room * channels, sizeof(float)), &resampled, error));
    size_t made = 0;
    soxr_error_t failure = NULL;
    if (value->shape[0] > 0)
        failure = soxr_oneshot(value->sample_rate, rate, (unsigned)channels, value->data,
                               (size_t)value->shape[0], NULL, resampled, (size_t)room, &made, NULL,
                               (soxr_quality_spec_t[]){soxr_quality_spec(SOXR_HQ, 0)}, NULL);
    if (failure)
        return FAIL(error, COLLATE_ERROR_DATA, "cannot resample: %s", failure);
    value->data = resampled;
    value->shape[0] = (int64_t)made;
    value->sample_rate = rate;
    return COLLATE_OK;
}

static void update_origin(audio_origin *origin, const request *asked, int64_t channels) {
    if (channels > 1 && asked->channel >= 0) {
        origin->channels = origin->channels ? &origin->channels[asked->channel] : &asked->channel;
        origin->channel_count = 1;
    }
    origin->is_averaged |= channels > 1 && asked->channel == CHANNELS_AVERAGE;
    origin->is_resampled = asked->sample_rate > 0 && asked->sample_rate != origin->info.rate;
}

collate_status samples_adjust(job *work, collate_value *value, collate_error *error) {
    int64_t channels = value->ndim == 2 ? value->shape[1] : 1;
    TRY(adjust_channels(work, value, error));
    audio_origin *origin = audio_origin_of(work, value);
    if (origin)
        update_origin(origin, &work->conversion->request, channels);
    int rate = work->conversion->request.sample_rate;
    if (rate > 0 && value->sample_rate > 0 && value->sample_rate != rate)
        return resample(work, value, rate, error);
    return COLLATE_OK;
}

bool samples_find_origin(const job *work, const collate_value *value, clip_origin *origin) {
    const audio_origin *from = audio_origin_of(work, value);
    if (from && from->path && *from->path != '/')
        work->conversion->uses_current_folder = true;
    if (!from || from->by_ffmpeg || from->is_resampled ||
        (from->channels && from->channel_count > 1))
        return false;
    int channel = from->is_averaged                           ? CHANNELS_MEAN
                  : from->channels && from->info.channels > 1 ? from->channels[0]
                                                              : CHANNELS_ALL;
    *origin = (clip_origin){value->name, from->info,  from->first, from->mark,   from->is_whole,
                            channel,     from->bytes, from->path,  from->offset, from->size};
    return true;
}
