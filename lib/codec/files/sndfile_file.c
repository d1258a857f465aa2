/* WAV, AIFF, SPHERE and whatever else libsndfile decodes well. */
#include <inttypes.h>
#include <sndfile.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "codec/files/file_type.h"
#include "codec/files/sample_chunk.h"

enum { WAVE_MS_ADPCM = 2, WAVE_IMA_ADPCM = 0x11, WAVE_GSM = 0x31 };
enum { WAVE_MPEG = 0x50, WAVE_MP3 = 0x55 };

typedef struct {
    file_view *view;
    const audio_info *info;
    SNDFILE *library; /* NULL for samples that need no decoding */
    sample_chunk chunk;
    /* The library is shown the bytes from `start` to `end`, with the chunk's true size. */
    int64_t start, end, offset;
    uint32_t shown_size;
    int64_t position, frames;
} sound;

static sf_count_t on_length(void *context) {
    const sound *self = context;
    return self->end - self->start;
}

static sf_count_t on_tell(void *context) {
    const sound *self = context;
    return self->offset - self->start;
}

static sf_count_t on_seek(sf_count_t distance, int whence, void *context) {
    sound *self = context;
    int64_t offset = whence == SEEK_SET ? self->start : self->offset;
    if (whence == SEEK_END)
        offset = self->end;
    if (__builtin_add_overflow(offset, distance, &offset) || offset < self->start)
        return -1;
    self->offset = offset;
    return on_tell(self);
}

static sf_count_t on_read(void *into, sf_count_t wanted, void *context) {
    sound *self = context;
    int64_t bytes = size_min(wanted, self->end - self->offset);
    if (bytes <= 0)
        return 0;
    int64_t present = view_copy(self->view, self->offset, bytes, into);
    memset((char *)into + present, 0, (size_t)(bytes - present));
    for (int i = 0; self->chunk.size_offset > 0 && i < 4; i++) {
        int64_t at = self->chunk.size_offset + i - self->offset;
        if (at >= 0 && at < bytes)
            ((uint8_t *)into)[at] = (uint8_t)(self->shown_size >> 8 * i);
    }
    self->offset += bytes;
    return bytes;
}

static bool open_library(sound *self, int64_t start, int64_t end, SF_INFO *about) {
    static SF_VIRTUAL_IO calls = {on_length, on_seek, on_read, NULL, on_tell};
    self->offset = self->start = start;
    self->end = end;
    self->library = sf_open_virtual(&calls, SFM_READ, about, self);
    return self->library;
}

static void close_sound(void *state) {
    sound *self = state;
    if (self->library)
        sf_close(self->library);
    self->library = NULL;
}

/* The stored bytes of a sample, or 0 if they vary; and the bits of the integer that it becomes. */
static int measure_sample(int format, int *bits) {
    static const struct {
        int codec, bytes, bits;
    } codecs[] = {
        {SF_FORMAT_PCM_S8, 1, 8},   {SF_FORMAT_PCM_U8, 1, 8},     {SF_FORMAT_PCM_16, 2, 16},
        {SF_FORMAT_PCM_24, 3, 24},  {SF_FORMAT_PCM_32, 4, 32},    {SF_FORMAT_FLOAT, 4, 0},
        {SF_FORMAT_DOUBLE, 8, 0},   {SF_FORMAT_ULAW, 1, 16},      {SF_FORMAT_ALAW, 1, 16},
        {SF_FORMAT_GSM610, 0, 16},  {SF_FORMAT_IMA_ADPCM, 0, 16}, {SF_FORMAT_MS_ADPCM, 0, 16},
        {SF_FORMAT_ALAC_16, 0, 16}, {SF_FORMAT_ALAC_20, 0, 20},   {SF_FORMAT_ALAC_24, 0, 24},
        {SF_FORMAT_ALAC_32, 0, 32}};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        if (codecs[i].codec == (format & SF_FORMAT_SUBMASK)) {
            *bits = codecs[i].bits;
            return codecs[i].bytes;
        }
    }
    return 0;
}

static bool has_blocks(const sample_chunk *chunk) {
    int codec = chunk->wave_codec;
    return chunk->offset > 0 && chunk->block_bytes > 0 &&
           (codec == WAVE_MS_ADPCM || codec == WAVE_IMA_ADPCM || codec == WAVE_GSM);
}

/* libsndfile drops a last block that is short, or completes it with noise. */
static int64_t frames_in_blocks(const sample_chunk *chunk, int channels) {
    int64_t frames = chunk->bytes / chunk->block_bytes * chunk->block_frames;
    int64_t rest = chunk->bytes % chunk->block_bytes;
    if (chunk->wave_codec == WAVE_MS_ADPCM && rest >= 7 * channels)
        return frames + 2 + (rest - 7 * channels) * 2 / channels;
    if (chunk->wave_codec == WAVE_IMA_ADPCM && rest >= 4 * channels)
        return frames + 1 + (rest / (4 * channels) - 1) * 8;
    return frames;
}

/* Telephone systems keep GSM without a header, but each frame starts with the same four bits. */
static bool is_bare_gsm(file_view *view) {
    enum { FRAME_BYTES = 33, FEWEST_FRAMES = 8, MARK = 0xd };
    for (int i = 0; i < FEWEST_FRAMES; i++)
        if (view_number(view, view->start + i * FRAME_BYTES, 1, true) >> 4 != MARK)
            return false;
    return (view->end - view->start) % FRAME_BYTES == 0;
}

/* Its readers of MPEG audio and of MIDI sample dumps print to the terminal. */
static bool is_kept_from_library(file_view *view) {
    return view_has(view, view->start, "\xff") || view_has(view, view->start, "\xf0\x7e") ||
           view_has(view, view->start, "ID3") || view_has(view, view->start, "OggS");
}

/* For samples of one size, the chunk says how many there are, whatever the library believes. */
static bool open_samples(sound *self, SF_INFO about, int sample_bytes, audio_info *info) {
    const sample_chunk *chunk = &self->chunk;
    int codec = about.format & SF_FORMAT_SUBMASK;
    bool is_swapped = sf_command(self->library, SFC_RAW_DATA_NEEDS_ENDSWAP, NULL, 0);
    self->frames = chunk->bytes / (sample_bytes * about.channels);
    if (!is_swapped && (codec == SF_FORMAT_PCM_16 || codec == SF_FORMAT_FLOAT)) {
        info->plain_offset = chunk->offset;
        close_sound(self);
    } else if (about.frames < self->frames) {
        close_sound(self);
        about.format = SF_FORMAT_RAW | codec | (is_swapped ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE);
        return open_library(self, chunk->offset, chunk->offset + chunk->bytes, &about);
    }
    return true;
}

static collate_status open_sound(void *state, file_view *view, audio_info *info,
                                 collate_error *error) {
    sound *self = state;
    sample_chunk *chunk = &self->chunk;
    self->view = view;
    self->info = info;
    TRY(sample_chunk_find(view, chunk, error));
    bool is_mpeg = chunk->wave_codec == WAVE_MP3 || chunk->wave_codec == WAVE_MPEG;
    if (is_mpeg && chunk->offset > 0) {
        view->start = chunk->offset;
        view->end = chunk->offset + chunk->bytes;
    }
    if (is_mpeg || is_kept_from_library(view))
        return COLLATE_END;
    SF_INFO about = {0};
    if (is_bare_gsm(view))
        about = (SF_INFO){.samplerate = 8000, .channels = 1, SF_FORMAT_RAW | SF_FORMAT_GSM610};
    int64_t shown = size_round_up(chunk->bytes, has_blocks(chunk) ? chunk->block_bytes : 1);
    self->shown_size = (uint32_t)size_min(shown, UINT32_MAX - 1);
    if (!open_library(self, view->start, size_max(view->end, chunk->offset + shown), &about))
        return COLLATE_END;
    int sample_bytes = measure_sample(about.format, &info->bits);
    info->dtype = info->bits > 0 && info->bits <= 16 ? COLLATE_INT16 : COLLATE_FLOAT32;
    info->rate = about.samplerate;
    info->channels = about.channels;
    info->seeks_at_once = about.seekable && (sample_bytes > 0 || has_blocks(chunk));
    self->frames = about.frames;
    if (has_blocks(chunk))
        self->frames = size_min(about.frames, frames_in_blocks(chunk, about.channels));
    else if (chunk->offset > 0 && sample_bytes > 0 &&
             !open_samples(self, about, sample_bytes, info))
        return COLLATE_END;
    info->stated_frames = self->frames;
    return COLLATE_OK;
}

static collate_status read_sound(void *state, void *into, int64_t frames, int64_t *got,
                                 collate_error *error) {
    sound *self = state;
    const audio_info *info = self->info;
    frames = size_min(frames, self->frames - self->position);
    if (frames <= 0)
        return COLLATE_OK;
    int64_t frame_bytes = (int64_t)dtype_size(info->dtype) * info->channels;
    if (!self->library)
        *got = view_copy(self->view, info->plain_offset + self->position * frame_bytes,
                         frames * frame_bytes, into) /
               frame_bytes;
    else if (info->dtype == COLLATE_INT16)
        *got = sf_readf_short(self->library, into, frames);
    else
        *got = sf_readf_float(self->library, into, frames);
    if (self->library && sf_error(self->library) != SF_ERR_NO_ERROR)
        return FAIL_DAMAGED(error, "%s", sf_strerror(self->library));
    if (*got <= 0)
        return FAIL_CUT_OFF(error, "it holds %" PRId64 " of %" PRId64 " samples", self->position,
                            self->frames);
    self->position += *got;
    return COLLATE_OK;
}

static bool seek_sound(void *state, int64_t frame, int64_t *position) {
    sound *self = state;
    if (!self->info->seeks_at_once)
        return frame >= *position;
    self->position = *position = frame;
    return !self->library || frame >= self->frames ||
           sf_seek(self->library, frame, SEEK_SET) == frame;
}

const file_type sndfile_file = {.state_bytes = sizeof(sound),
                                .open = open_sound,
                                .seek = seek_sound,
                                .read = read_sound,
                                .close = close_sound};
