#include "convert/audio.h"

#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/segments.h"

enum { SAMPLES_ON_TRUST = 1 << 22, FRAMES_AT_FIRST = 1 << 16 };

static collate_status check_expected(const audio_source *source, const audio_origin *origin,
                                     collate_error *error) {
    const audio_info *info = &origin->info;
    if (source->expected_rate && source->expected_rate != info->rate)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is at %d Hz, and its command, which is not run, would resample it to %d. "
                    "Take that out of the command, and give --sample-rate=%d",
                    info->rate, source->expected_rate, source->expected_rate);
    int channels = source->channels ? source->channel_count : info->channels;
    if (source->expected_channels && source->expected_channels != channels)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it has %d channels, and its command, which is not run, would make %d. Take "
                    "that out of the command: channels are averaged, unless --channel is given",
                    channels, source->expected_channels);
    return COLLATE_OK;
}

/* A header's length is only a hint: it may be missing, wrong or absurd. */
static collate_status read_frames(audio_stream *file, frame_range range, buffer *samples,
                                  int64_t *frames, collate_error *error) {
    int64_t frame_bytes = audio_frame_bytes(&file->info), stated = file->info.stated_frames;
    int64_t hint = stated < 0 ? FRAMES_AT_FIRST : size_add(size_max(stated - range.first, 0), 1);
    int64_t step = size_min(range.reach < SIZE_HUGE && stated < 0 ? range.reach : hint,
                            SAMPLES_ON_TRUST / file->info.channels);
    for (bool more = true; more; step = size_max(FRAMES_AT_FIRST, *frames / 2)) {
        int64_t asked = size_min(step, range.reach - *frames), got;
        TRY(buffer_reserve(samples, size_mul(asked, frame_bytes), error));
        TRY(audio_stream_read(file, samples->data + samples->size, asked, &got, error));
        samples->size += got * frame_bytes;
        *frames += got;
        more = got == asked && *frames < range.reach;
    }
    return COLLATE_OK;
}

static collate_status decode(audio_stream *file, const audio_source *source, audio_origin *origin,
                             buffer *samples, collate_error *error) {
    origin->info = file->info;
    origin->by_ffmpeg = !file->decoder;
    origin->size = file->input.size;
    frame_range range;
    TRY(frame_range_of(source, file->info.rate, &range, error));
    TRY(audio_stream_seek(file, &origin->mark, range.first, error));
    return read_frames(file, range, samples, &origin->frames, error);
}

/* Gives the frames up to the range's reach. It does not jump to a memory_guard. */
static collate_status fetch(const audio_source *source, const char *path, audio_origin *origin,
                            buffer *samples, collate_error *error) {
    segment_start start = {0};
    if (source->segment)
        TRY(segment_take(source->segment, &start, samples, error));
    origin->mark = start.mark;
    if (start.is_decoded) {
        origin->info = start.info;
        origin->by_ffmpeg = start.by_ffmpeg;
        origin->size = start.file_bytes;
        origin->frames = start.frames;
        return COLLATE_OK;
    }
    audio_stream file;
    collate_status status = audio_stream_open(&file, path, source->bytes, error);
    if (status == COLLATE_OK)
        status = decode(&file, source, origin, samples, error);
    audio_stream_close(&file);
    return status;
}

/* Cuts the frames that were read down to those that were asked for. */
static collate_status settle_length(const audio_source *source, conversion *run,
                                    audio_origin *origin, collate_error *error) {
    frame_range range;
    TRY(frame_range_of(source, origin->info.rate, &range, error));
    double rate = origin->info.rate;
    bool has_ended = origin->frames < range.reach;
    origin->first = range.first;
    origin->is_whole = has_ended && range.first == 0;
    if (range.first > 0 && origin->frames == 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the segment starts at %.3f s, past the end of the audio",
                    (double)range.first / rate);
    if (range.count == SIZE_HUGE || (has_ended && source->extent == UNTIL_ROUGH_DURATION))
        return COLLATE_OK;
    if (source->extent == UNTIL_ROUGH_DURATION)
        note(run, "audio that is longer than its \"duration\" is cut to it, as in NeMo");
    if ((double)(range.count - origin->frames) > ALLOWED_OVERSHOOT * rate)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the segment ends at %.3f s, past the end of the audio at %.3f s",
                    (double)(range.first + range.count) / rate,
                    (double)(range.first + origin->frames) / rate);
    origin->frames = size_min(origin->frames, range.count);
    return COLLATE_OK;
}

static collate_status pick_channels(const audio_source *source, job *work, audio_origin *origin,
                                    collate_value *value, collate_error *error) {
    int64_t frames = value->shape[0], channels = value->shape[1], size = dtype_size(value->dtype);
    for (int c = 0; c < source->channel_count; c++)
        if (source->channels[c] < 0 || source->channels[c] >= channels)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "it has no channel %d: there are %" PRId64 ", counted from 0",
                        source->channels[c], channels);
    if (channels == 1)
        return COLLATE_OK;
    void *picked;
    TRY(arena_reserve(&work->arena, frames * source->channel_count * size, &picked, error));
    char *into = picked;
    for (int64_t i = 0; i < frames; i++)
        for (int c = 0; c < source->channel_count; c++, into += size)
            memcpy(into, (const char *)value->data + (i * channels + source->channels[c]) * size,
                   (size_t)size);
    value->data = picked;
    value->shape[1] = origin->channel_count = source->channel_count;
    origin->channels = source->channels;
    return COLLATE_OK;
}

static collate_status load(const audio_source *source, const char *path, job *work,
                           collate_value *value, collate_error *error) {
    audio_origin *origin = ARENA_NEW(&work->arena, audio_origin);
    *origin = (audio_origin){.next = work->origins,
                             .value = value,
                             .path = path ? path : source->container,
                             .offset = path ? 0 : source->container_offset,
                             .bytes = source->bytes.data};
    buffer samples = {0};
    collate_status status = fetch(source, path, origin, &samples, error);
    const void *data = arena_adopt(&work->arena, &samples);
    TRY(status);
    TRY(check_expected(source, origin, error));
    TRY(settle_length(source, work->conversion, origin, error));
    *value = (collate_value){.name = value->name,
                             .dtype = origin->info.dtype,
                             .ndim = 2,
                             .shape = {origin->frames, origin->info.channels},
                             .data = data,
                             .sample_rate = origin->info.rate};
    work->origins = origin;
    work->bytes += source->segment ? 0 : source->bytes.size;
    return source->channels ? pick_channels(source, work, origin, value, error) : COLLATE_OK;
}

collate_status audio_load(const void *data, job *work, collate_value *value, collate_error *error) {
    const audio_source *source = data;
    const char *path = NULL;
    if (!source->bytes.data)
        TRY(path_find(work->conversion, &work->arena, source->path, &path, error));
    collate_status status = load(source, path, work, value, error);
    if (status != COLLATE_OK && path && source->path.list)
        error_prefix(error, "%s", path);
    return status;
}

collate_status audio_trace(const stored_file *file, span bytes, job *work,
                           const collate_value *value, collate_error *error) {
    audio_origin origin = {.next = work->origins,
                           .value = value,
                           .path = file->path,
                           .offset = file->offset,
                           .size = bytes.size,
                           .bytes = bytes.data,
                           .is_whole = true,
                           .is_averaged = file->channel == CHANNELS_MEAN};
    audio_stream stream;
    collate_status status = audio_stream_open(&stream, NULL, bytes, error);
    if (status == COLLATE_OK)
        status = audio_stream_measure(&stream, &origin.frames, error);
    origin.info = stream.info;
    audio_stream_close(&stream);
    if (status != COLLATE_OK || origin.frames != value->shape[0])
        return status;
    if (file->channel >= 0) {
        origin.channels = arena_copy(&work->arena, &file->channel, sizeof file->channel);
        origin.channel_count = 1;
    }
    work->origins = arena_copy(&work->arena, &origin, sizeof origin);
    return COLLATE_OK;
}

audio_origin *audio_origin_of(const job *work, const collate_value *value) {
    audio_origin *origin = work->origins;
    while (origin && origin->value != value)
        origin = origin->next;
    return origin;
}

collate_status audio_measure(conversion *run, const audio_source *source, int *rate, int *channels,
                             int64_t *frames, collate_error *error) {
    const char *path = NULL;
    if (!source->bytes.data)
        TRY(path_find(run, &run->arena, source->path, &path, error));
    audio_stream file;
    collate_status status = audio_stream_open(&file, path, source->bytes, error);
    if (status == COLLATE_OK)
        status = audio_stream_measure(&file, frames, error);
    *rate = file.info.rate;
    *channels = file.info.channels;
    audio_stream_close(&file);
    return status;
}
