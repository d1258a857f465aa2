#include "writer/coding.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "base/file.h"
#include "base/log.h"
#include "dataset/schema.h"

#define BAD_RECORD(error, ...) FAIL(error, COLLATE_ERROR_RECORD, __VA_ARGS__)

/* Lossy decoders and resampling overshoot full scale a little. Far beyond it is another scale. */
#define HIGHEST_PEAK 4.0F

collate_status coding_hash(const char *bytes, int64_t count, buffer *checksums,
                           collate_error *error) {
    for (int64_t at = 0; at < count; at += CHECKSUM_BLOCK_BYTES) {
        uint64_t sum = checksum(bytes + at, (size_t)size_min(CHECKSUM_BLOCK_BYTES, count - at));
        TRY(buffer_append(checksums, &sum, sizeof sum, error));
    }
    return COLLATE_OK;
}

/* ---- Samples --------------------------------------------------------------------------------- */

static bool fits_bits(const float *samples, int64_t count, int bits) {
    float scale = (float)(1 << (bits - 1));
    bool fits = true;
    for (int64_t i = 0; i < count && fits; i++)
        fits =
            rintf(samples[i] * scale) == samples[i] * scale && samples[i] >= -1 && samples[i] < 1;
    return fits;
}

/* In place. */
static collate_status round_samples(void *memory, int64_t count, int bits, coding_tally *tally,
                                    collate_error *error) {
    float scale = (float)(1 << (bits - 1)), sample;
    for (char *at = memory, *end = at + count * 4; at < end; at += 4) {
        memcpy(&sample, at, sizeof sample);
        if (!(fabsf(sample) <= HIGHEST_PEAK))
            return BAD_RECORD(error,
                              "FLAC holds samples from -1 to 1, and one is %g. Scale the audio, or "
                              "use codec=raw",
                              (double)sample);
        float rounded = rintf(sample * scale);
        tally->clipped += fabsf(sample) > 1;
        int32_t whole = (int32_t)(rounded < -scale   ? -scale
                                  : rounded >= scale ? scale - 1
                                                     : rounded);
        memcpy(at, &whole, sizeof whole);
    }
    return COLLATE_OK;
}

/* Takes the fewest bits that are exact. Otherwise 16, unless the source had more. */
static collate_status make_integers(const collate_value *audio, int source_bits, void *room,
                                    int *bits, coding_tally *tally, collate_error *error) {
    int64_t count = value_elements(audio);
    *bits = 16;
    if (audio->dtype == COLLATE_INT16) {
        convert_elements(room, COLLATE_INT32, audio->data, COLLATE_INT16, count, false);
        return COLLATE_OK;
    }
    convert_elements(room, COLLATE_FLOAT32, audio->data, audio->dtype, count, true);
    if (!fits_bits(room, count, 16)) {
        tally->rounded = !fits_bits(room, count, 24);
        *bits = !tally->rounded || source_bits > 16 ? 24 : 16;
    }
    return round_samples(room, count, *bits, tally, error);
}

static collate_status code_samples(const collate_value *audio, const clip_origin *origin,
                                   coded_value *coded, collate_error *error) {
    int64_t count = value_elements(audio);
    int64_t channels = size_product(audio->shape + 1, audio->ndim - 1);
    coded->form.dtype = audio->dtype;
    if (count == 0 || channels > FLAC_MOST_CHANNELS || coded->form.sample_rate > FLAC_MOST_RATE)
        return buffer_append(&coded->bytes, audio->data, count * dtype_size(audio->dtype), error);
    const codec_plugin *plugin;
    TRY(codec_plugin_load(&plugin, error));
    void *room = malloc((size_t)count * sizeof(int32_t));
    if (!room)
        return FAIL_MEMORY(error);
    flac_input input = {room, audio->shape[0], (int)channels, .rate = coded->form.sample_rate};
    collate_status status = make_integers(audio, origin ? origin->info.bits : 0, room, &input.bits,
                                          &coded->tally, error);
    if (status == COLLATE_OK)
        status = plugin->encode_flac(&input, &coded->bytes, &coded->seek_points, error);
    free(room);
    coded->form.codec = plugin->flac;
    coded->form.dtype = input.bits == 16 ? COLLATE_INT16 : COLLATE_FLOAT32;
    return status;
}

/* ---- Files ----------------------------------------------------------------------------------- */

/* Appends the bytes themselves or, with `hashes`, their checksums. */
static collate_status read_file(const char *path, int64_t offset, int64_t size, bool hashes,
                                buffer *into, collate_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    collate_status status = fd < 0 ? FAIL_ERRNO(error, "cannot open") : COLLATE_OK;
    char block[CHECKSUM_BLOCK_BYTES];
    for (int64_t at = 0; at < size && status == COLLATE_OK; at += CHECKSUM_BLOCK_BYTES) {
        int64_t bytes = size_min(CHECKSUM_BLOCK_BYTES, size - at);
        status = file_read_at(fd, block, bytes, offset + at, error);
        if (status == COLLATE_OK)
            status = hashes ? coding_hash(block, bytes, into, error)
                            : buffer_append(into, block, bytes, error);
    }
    if (fd >= 0)
        close(fd);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}

collate_status coding_hash_file(const coded_value *coded, buffer *checksums, collate_error *error) {
    return read_file(coded->path, coded->offset, coded->size, true, checksums, error);
}

static bool has_mark(const clip_origin *origin) {
    return memcmp(&origin->mark, &(seek_mark){0}, sizeof origin->mark) != 0;
}

static collate_status take_form(const clip_origin *origin, coded_value *coded,
                                collate_error *error) {
    const audio_info *info = &origin->info;
    int64_t size = dtype_size(info->dtype);
    coded->form.dtype = origin->channel == CHANNELS_MEAN ? COLLATE_FLOAT32 : info->dtype;
    if (origin->channel == CHANNELS_ALL && info->plain_offset >= 0 &&
        info->plain_offset % size == 0) {
        coded->start = info->plain_offset + origin->start * info->channels * size;
        return COLLATE_OK;
    }
    const codec_plugin *plugin;
    TRY(codec_plugin_load(&plugin, error));
    coded->form.codec = plugin->file;
    coded->form.channel = origin->channel;
    coded->form.is_marked = origin->start > 0 && has_mark(origin);
    coded->start = origin->start;
    coded->mark = origin->mark;
    return COLLATE_OK;
}

static collate_status link_file(const clip_origin *origin, int64_t file_size, coded_value *coded,
                                collate_error *error) {
    coded->path = file_absolute_path(origin->path);
    if (!coded->path)
        return FAIL_ERRNO(error, "%s", origin->path);
    coded->file_size = file_size;
    coded->offset = origin->offset;
    coded->size = origin->size;
    TRY(take_form(origin, coded, error));
    if (!origin->is_whole)
        return COLLATE_OK;
    return origin->bytes ? coding_hash(origin->bytes, origin->size, &coded->checksums, error)
                         : coding_hash_file(coded, &coded->checksums, error);
}

static collate_status keep_file(const clip_origin *origin, coded_value *coded,
                                collate_error *error) {
    TRY(take_form(origin, coded, error));
    return origin->bytes
               ? buffer_append(&coded->bytes, origin->bytes, origin->size, error)
               : read_file(origin->path, origin->offset, origin->size, false, &coded->bytes, error);
}

static bool can_link(const clip_origin *origin, struct stat *file) {
    return origin->path && stat(origin->path, file) == 0 && S_ISREG(file->st_mode);
}

collate_status coding_run(int64_t codec, const collate_value *audio, int rate,
                          const clip_origin *origin, coded_value *coded, collate_error *error) {
    free(coded->path);
    *coded = (coded_value){.form = {&raw_codec, audio->dtype, rate, .channel = CHANNELS_ALL},
                           .bytes = coded->bytes,
                           .seek_points = coded->seek_points,
                           .checksums = coded->checksums};
    coded->bytes.size = coded->seek_points.size = coded->checksums.size = 0;
    if (rate == 0)
        return BAD_RECORD(error, "compressed audio needs its rate. Give the option sample_rate");
    bool is_usable = origin && origin->info.rate == rate && value_elements(audio) > 0;
    struct stat file;
    if (codec == CODEC_LINK && is_usable && can_link(origin, &file))
        return link_file(origin, file.st_size, coded, error);
    bool is_kept =
        codec != CODEC_FLAC && is_usable && origin->is_whole && origin->info.format != AUDIO_OTHER;
    coded->tally.fallback =
        value_elements(audio) > 0 && (codec == CODEC_LINK || (codec == CODEC_KEEP && !is_kept));
    TRY(is_kept ? keep_file(origin, coded, error) : code_samples(audio, origin, coded, error));
    return coding_hash(coded->bytes.data, coded->bytes.size, &coded->checksums, error);
}

void coded_value_free(coded_value *coded) {
    free(coded->path);
    buffer_free(&coded->bytes);
    buffer_free(&coded->seek_points);
    buffer_free(&coded->checksums);
}

/* ---- Telling the user ------------------------------------------------------------------------ */

void coding_tally_add(coding_tally *sum, const coding_tally *more) {
    sum->rounded += more->rounded;
    sum->clipped += more->clipped;
    sum->fallback += more->fallback;
}

void coding_tally_log(const coding_tally *tally, int64_t codec) {
    if (tally->fallback > 0)
        log_message(
            COLLATE_LOG_WARNING, "%" PRId64 " clips %s", tally->fallback,
            codec == CODEC_KEEP
                ? "are stored as FLAC: only whole FLAC, MP3, Opus and Vorbis files that are "
                  "not resampled can be kept"
                : "are copied into shards, not linked: they are resampled, packed, arrays, or of a "
                  "format that only ffmpeg reads");
    if (tally->rounded > 0)
        log_message(COLLATE_LOG_WARNING,
                    "%" PRId64 " clips are rounded for FLAC, to 16 bits or to 24 where their files "
                    "had more, and %" PRId64 " samples beyond full scale are clipped",
                    tally->rounded, tally->clipped);
}
