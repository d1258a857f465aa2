#include "convert/audio.h"

#include <inttypes.h>
#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "convert/names.h"

#define ALLOWED_OVERSHOOT 0.5 /* seconds that a segment may run past its file, as in Kaldi */
#define ROUNDING_OF_DURATIONS 0.1
#define LONGEST_SECONDS 1e9

enum { HEADER_BYTES = 4096, FRAMES_ON_TRUST = 1 << 22 };

bool audio_has_signature(span bytes) {
    /* Each is more than letters, which a text file might start with. */
    static const struct {
        const char *start;
        int64_t position, size;
        const char *more;
    } signatures[] = {{"RIFF", 8, 4, "WAVE"},     {"RIFX", 8, 4, "WAVE"}, {"RF64", 8, 4, "WAVE"},
                      {"riff", 4, 2, "\x2e\x91"}, {"fLaC", 5, 1, "\0"},   {"OggS", 4, 1, "\0"},
                      {"FORM", 8, 3, "AIF"},      {".snd", 4, 1, "\0"},   {"NIST_1A", 7, 1, "\n"},
                      {"caff", 4, 1, "\0"},       {"ID3", 4, 1, "\0"}};
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (span_has(bytes, 0, signatures[i].start, (int64_t)strlen(signatures[i].start)) &&
            span_has(bytes, signatures[i].position, signatures[i].more, signatures[i].size))
            return true;
    /* An MPEG layer III frame. */
    return bytes.size > 1 && bytes.data[0] == '\xff' && (bytes.data[1] & 0xe6) == 0xe2;
}

/* ---- Reading from memory ---- */

typedef struct {
    span bytes;
    int64_t position;
} memory_file;

static sf_count_t memory_length(void *context) {
    return ((memory_file *)context)->bytes.size;
}

static sf_count_t memory_tell(void *context) {
    return ((memory_file *)context)->position;
}

static sf_count_t memory_seek(sf_count_t offset, int whence, void *context) {
    memory_file *file = context;
    int64_t position = whence == SEEK_SET   ? 0
                       : whence == SEEK_CUR ? file->position
                                            : file->bytes.size;
    if (__builtin_add_overflow(position, offset, &position) || position < 0)
        return -1;
    return file->position = position;
}

static sf_count_t memory_read(void *into, sf_count_t wanted, void *context) {
    memory_file *file = context;
    int64_t count = size_min(wanted, file->bytes.size - file->position);
    if (count <= 0)
        return 0;
    memcpy(into, file->bytes.data + file->position, (size_t)count);
    file->position += count;
    return count;
}

/* ---- Decoding ---- */

/* libsndfile reads what is left of a cut-off WAV file without a word. */
static collate_status check_wav_length(span header, int64_t file_bytes, collate_error *error) {
    enum { SMALLEST_PLACEHOLDER = 0x7fff0000 }; /* what a program writes that cannot seek back */
    if (!SPAN_STARTS_WITH(header, "RIFF"))
        return COLLATE_OK;
    uint32_t size;
    for (int64_t at = 12; at + 8 <= header.size; at += 8 + (int64_t)size + size % 2) {
        memcpy(&size, header.data + at + 4, sizeof size);
        /* Some programs count the header in. */
        if (span_has(header, at, "data", 4) && size < SMALLEST_PLACEHOLDER && size > file_bytes)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "the file is cut off: it holds %" PRId64 " of %" PRIu32 " bytes of audio",
                        file_bytes - at - 8, size);
        if (span_has(header, at, "data", 4))
            break;
    }
    return COLLATE_OK;
}

/* libsndfile keeps its own reason in a variable that all threads share. */
static collate_status explain_failure(span header, collate_error *error) {
    if (header.size == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "the file is empty");
    if (memmem(header.data, (size_t)header.size, "embedded-shorten", 16))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "SPHERE with shorten compression cannot be decoded. Unpack it with sph2pipe");
    if (audio_has_signature(header))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "cannot decode the audio: its header is damaged or its codec is unknown");
    return FAIL(error, COLLATE_ERROR_DATA,
                "not audio that libsndfile decodes (WAV, FLAC, MP3, Ogg, Opus, SPHERE, AIFF)");
}

static bool fits_int16(int format) {
    int codec = format & SF_FORMAT_SUBMASK;
    return codec == SF_FORMAT_PCM_16 || codec == SF_FORMAT_PCM_S8 || codec == SF_FORMAT_PCM_U8 ||
           codec == SF_FORMAT_ULAW || codec == SF_FORMAT_ALAW;
}

/* The number of frames to read from `first` on; SIZE_HUGE for all. */
static int64_t frames_wanted(const audio_source *source, const SF_INFO *info, int64_t first,
                             conversion *run) {
    int64_t until = llround(source->until * info->samplerate);
    switch (source->extent) {
    case UNTIL_TIME: return size_max(until - first, 0);
    case UNTIL_DURATION: return until;
    case UNTIL_ROUGH_DURATION:
        if (until == 0 || info->frames == SF_COUNT_MAX ||
            source->until + ROUNDING_OF_DURATIONS >= (double)info->frames / info->samplerate)
            return SIZE_HUGE;
        note(run, "audio that is longer than its \"duration\" is cut to it, as in NeMo");
        return until;
    default: return SIZE_HUGE;
    }
}

/* A header's length is only a hint: it may be missing, wrong or absurd. */
static collate_status read_frames(SNDFILE *file, const SF_INFO *info, int64_t wanted,
                                  buffer *samples, collate_value *value, collate_error *error) {
    int64_t frame_bytes = (int64_t)dtype_size(value->dtype) * info->channels;
    int64_t hint = info->frames == SF_COUNT_MAX ? 1 << 16 : size_max(info->frames, 0) + 1;
    int64_t step = size_min(hint, FRAMES_ON_TRUST / info->channels), *frames = &value->shape[0];
    for (bool more = true; more; step = size_max(step, *frames / 2)) {
        int64_t asked = size_min(step, wanted - *frames);
        TRY(buffer_reserve(samples, size_mul(asked, frame_bytes), error));
        void *into = samples->data + samples->size;
        int64_t got = value->dtype == COLLATE_INT16 ? sf_readf_short(file, into, asked)
                                                    : sf_readf_float(file, into, asked);
        if (got < 0 || sf_error(file) != SF_ERR_NO_ERROR)
            return FAIL(error, COLLATE_ERROR_DATA, "the audio is damaged or cut off: %s",
                        sf_strerror(file));
        samples->size += got * frame_bytes;
        *frames += got;
        more = got == asked && *frames < wanted;
    }
    return COLLATE_OK;
}

static collate_status check_length(const SF_INFO *info, int64_t first, int64_t wanted, int64_t got,
                                   collate_error *error) {
    double rate = info->samplerate;
    if (got < wanted && (info->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC &&
        info->frames != SF_COUNT_MAX && first + got < info->frames)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the file is cut off: it holds %" PRId64 " of %" PRId64 " samples", first + got,
                    (int64_t)info->frames);
    if (wanted != SIZE_HUGE && (double)(wanted - got) > ALLOWED_OVERSHOOT * rate)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the segment ends at %.3f s, past the end of the audio at %.3f s",
                    (double)(first + wanted) / rate, (double)(first + got) / rate);
    return COLLATE_OK;
}

static collate_status pick_channels(const audio_source *source, job *work, collate_value *value,
                                    collate_error *error) {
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
    value->shape[1] = source->channel_count;
    return COLLATE_OK;
}

static collate_status decode(SNDFILE *file, const SF_INFO *info, const audio_source *source,
                             job *work, collate_value *value, collate_error *error) {
    if (!(source->start >= 0 && source->start < LONGEST_SECONDS && source->until >= 0 &&
          source->until < LONGEST_SECONDS))
        return FAIL(error, COLLATE_ERROR_DATA, "the segment's times are negative or absurd");
    int64_t first = llround(source->start * info->samplerate);
    if (first > 0 && (first >= info->frames || sf_seek(file, first, SEEK_SET) != first))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the segment starts at %.3f s, past the end of the audio", source->start);
    *value = (collate_value){.name = value->name,
                             .dtype = fits_int16(info->format) ? COLLATE_INT16 : COLLATE_FLOAT32,
                             .ndim = 2,
                             .shape = {0, info->channels},
                             .sample_rate = info->samplerate};
    int64_t wanted = frames_wanted(source, info, first, work->conversion);
    buffer samples = {0};
    collate_status status = read_frames(file, info, wanted, &samples, value, error);
    value->data = arena_adopt(&work->arena, &samples);
    TRY(status);
    TRY(check_length(info, first, wanted, value->shape[0], error));
    return source->channels ? pick_channels(source, work, value, error) : COLLATE_OK;
}

static collate_status load_memory(const audio_source *source, job *work, collate_value *value,
                                  collate_error *error) {
    static SF_VIRTUAL_IO calls = {memory_length, memory_seek, memory_read, NULL, memory_tell};
    span header = {source->bytes.data, size_min(source->bytes.size, HEADER_BYTES)};
    TRY(check_wav_length(header, source->bytes.size, error));
    memory_file memory = {source->bytes, 0};
    SF_INFO info = {0};
    SNDFILE *file = sf_open_virtual(&calls, SFM_READ, &info, &memory);
    if (!file)
        return explain_failure(header, error);
    collate_status status = decode(file, &info, source, work, value, error);
    sf_close(file);
    work->bytes += source->bytes.size;
    return status;
}

static collate_status load_file(const char *path, const audio_source *source, job *work,
                                collate_value *value, collate_error *error) {
    int fd;
    TRY(files_open(path, &fd, error));
    char start[HEADER_BYTES];
    int64_t size = lseek(fd, 0, SEEK_END);
    span header = {start, size_min(size, HEADER_BYTES)};
    collate_status status = size < 0 ? FAIL_ERRNO(error, "cannot read")
                                     : file_read_at(fd, start, header.size, 0, error);
    close(fd);
    TRY(status);
    TRY(check_wav_length(header, size, error));
    SF_INFO info = {0};
    SNDFILE *file = sf_open(path, SFM_READ, &info);
    if (!file)
        return explain_failure(header, error);
    status = decode(file, &info, source, work, value, error);
    sf_close(file);
    return status;
}

collate_status audio_load(const void *data, job *work, collate_value *value, collate_error *error) {
    const audio_source *source = data;
    if (source->bytes.data)
        return load_memory(source, work, value, error);
    const char *path;
    TRY(path_find(work->conversion, &work->arena, source->path, &path, error));
    collate_status status = load_file(path, source, work, value, error);
    if (status != COLLATE_OK && source->path.list)
        error_prefix(error, "%s", path);
    return status;
}
