#include "codec/files/sample_chunk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "codec/files/file_type.h"

/* A format that is a list of chunks, each with a name and a size. */
typedef struct {
    const char *signature, *samples;
    int first_chunk, name_bytes, size_bytes, alignment;
    int preamble; /* bytes of the samples' chunk that come before them */
    bool is_big_endian, counts_header;
} container;

static const container containers[] = {
    {"RIFF", "data", 12, 4, 4, 2, 0, false, false}, {"RIFX", "data", 12, 4, 4, 2, 0, true, false},
    {"RF64", "data", 12, 4, 4, 2, 0, false, false}, {"riff", "data", 40, 16, 8, 8, 0, false, true},
    {"FORM", "SSND", 12, 4, 4, 2, 8, true, false},  {"caff", "data", 8, 4, 8, 1, 4, true, false}};

static int64_t content_of(const container *kind, int64_t chunk) {
    return chunk + kind->name_bytes + kind->size_bytes;
}

static int64_t size_of(file_view *view, const container *kind, int64_t chunk) {
    int64_t size =
        view_number(view, chunk + kind->name_bytes, kind->size_bytes, kind->is_big_endian);
    if (kind->counts_header && size != SIZE_HUGE)
        return size_max(size - content_of(kind, 0), 0);
    return size;
}

static bool has_chunk(file_view *view, const container *kind, int64_t at) {
    const uint8_t *name = view_at(view, at, content_of(kind, 0));
    for (int i = 0; name && i < 4; i++)
        if (name[i] < ' ' || name[i] > '~')
            return false;
    return name && size_of(view, kind, at) <= view->end - content_of(kind, at);
}

/* The first place from `at` on that is not in a chunk or a tag, or at which another file starts. */
static int64_t skip_chunks(file_view *view, const container *kind, int64_t at) {
    while (at < view->end) {
        /* Not every program pads its chunks. */
        int64_t padded = view->start + size_round_up(at - view->start, kind->alignment);
        if (view_has(view, at, kind->signature))
            return at;
        if (view_skip_tags(view, at) > at)
            at = view_skip_tags(view, at);
        else if (has_chunk(view, kind, padded) && padded > at)
            at = padded;
        else if (has_chunk(view, kind, at))
            at = content_of(kind, at) + size_of(view, kind, at);
        else
            return padded;
    }
    return at;
}

/* What programs write when they cannot seek back: nothing, or about the most that fits. */
static bool is_placeholder(int64_t size) {
    return size == 0 || (size >= 0x7effff00 && size <= 0x80010000) ||
           (size >= 0xffff0000 && size <= UINT32_MAX) || size > SIZE_HUGE / 2;
}

static collate_status check_present(const file_view *view, const sample_chunk *chunk,
                                    collate_error *error) {
    int64_t present = size_max(view->end - chunk->offset, 0);
    if (chunk->bytes <= present && chunk->offset <= view->end)
        return COLLATE_OK;
    return FAIL_CUT_OFF(error, "it holds %" PRId64 " of %" PRId64 " bytes of audio", present,
                        chunk->bytes);
}

/* Corrects the stated size where it has one sensible reading. */
static collate_status settle_size(file_view *view, const container *kind, sample_chunk *chunk,
                                  collate_error *error) {
    enum { HARMLESS_JUNK = 1024 };
    int64_t stated = chunk->bytes, present = size_max(view->end - chunk->offset, 0);
    int64_t whole = view->end - view->start;
    if (stated > present) {
        bool counts_header_in = stated == whole || stated == whole - 8;
        chunk->bytes = is_placeholder(stated) || counts_header_in ? present : stated;
        return check_present(view, chunk, error);
    }
    int64_t rest = skip_chunks(view, kind, chunk->offset + stated), junk = view->end - rest;
    if (junk <= 0)
        return COLLATE_OK;
    if (view_has(view, rest, kind->signature))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is several files joined, each with its header. Give them apart");
    int64_t wrapped = (present - stated) >> 32 << 32; /* past 4 GiB, the size wraps around */
    if (is_placeholder(stated))
        chunk->bytes = present;
    else if (wrapped > 0 && skip_chunks(view, kind, chunk->offset + stated + wrapped) >= view->end)
        chunk->bytes += wrapped;
    else if (junk > HARMLESS_JUNK && junk > stated / 4 &&
             (view_number(view, rest, 8, false) || view_number(view, rest + junk / 2, 8, false)))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "its header states %" PRId64 " bytes of audio, but %" PRId64 " more follow. If "
                    "they are audio, `ffmpeg -ignore_length 1 -i FILE OUT.wav` keeps them",
                    stated, junk);
    return COLLATE_OK;
}

static void read_wave_format(file_view *view, const container *kind, int64_t at,
                             sample_chunk *chunk) {
    chunk->wave_codec = (int)view_number(view, at, 2, kind->is_big_endian);
    chunk->block_bytes = (int)view_number(view, at + 12, 2, kind->is_big_endian);
    chunk->block_frames = (int)view_number(view, at + 18, 2, kind->is_big_endian);
}

static collate_status find_in_chunks(file_view *view, const container *kind, sample_chunk *chunk,
                                     collate_error *error) {
    int64_t at = view->start + kind->first_chunk, long_size = -1;
    while (!view_has(view, at, kind->samples)) {
        if (at >= view->end - content_of(kind, 0))
            return COLLATE_OK; /* libsndfile forgives more, or will refuse it */
        int64_t content = content_of(kind, at), size = size_of(view, kind, at);
        if (view_has(view, at, "fmt "))
            read_wave_format(view, kind, content, chunk);
        if (view_has(view, at, "ds64"))
            long_size = view_number(view, content + 8, 8, false);
        at = size_add(content, size_round_up(size, kind->alignment));
        if (size % 2 && !has_chunk(view, kind, at) && view_has(view, at - 1, kind->samples))
            at--;
    }
    int64_t preamble = kind->preamble, size = size_of(view, kind, at);
    if (strcmp(kind->samples, "SSND") == 0)
        preamble += view_number(view, content_of(kind, at), 4, true);
    if (strcmp(kind->signature, "RIFF") == 0)
        chunk->size_offset = at + kind->name_bytes;
    if (long_size >= 0 && size == UINT32_MAX)
        size = long_size;
    chunk->offset = content_of(kind, at) + preamble;
    chunk->bytes = size_max(size - preamble, 0);
    return settle_size(view, kind, chunk, error);
}

static collate_status find_in_au(file_view *view, sample_chunk *chunk, collate_error *error) {
    bool is_big_endian = view_has(view, view->start, ".snd");
    chunk->offset = view->start + view_number(view, view->start + 4, 4, is_big_endian);
    chunk->bytes = view_number(view, view->start + 8, 4, is_big_endian);
    if (chunk->bytes == 0 || chunk->bytes == UINT32_MAX)
        chunk->bytes = size_max(view->end - chunk->offset, 0);
    return check_present(view, chunk, error);
}

/* A line is a name, a type such as "-i" or "-s1", and a value. */
static int64_t sphere_number(const char *header, const char *name, int64_t otherwise) {
    const char *line = strstr(header, name);
    const char *value = line ? strchr(line + strlen(name), ' ') : NULL;
    return value ? size_max(strtoll(value, NULL, 10), 0) : otherwise;
}

static collate_status find_in_sphere(file_view *view, sample_chunk *chunk, collate_error *error) {
    char header[4096] = {0};
    view_copy(view, view->start, sizeof header - 1, header);
    char *end = strstr(header, "\nend_head");
    if (end)
        *end = '\0';
    int64_t frames = sphere_number(header, "\nsample_count -", 0);
    if (strstr(header, ",embedded-"))
        return COLLATE_END;
    int64_t samples = size_mul(frames, sphere_number(header, "\nchannel_count -", 1));
    chunk->offset = size_add(view->start, strtoll(header + strlen("NIST_1A"), NULL, 10));
    chunk->bytes = size_mul(samples, sphere_number(header, "\nsample_n_bytes -", 1));
    TRY(check_present(view, chunk, error));
    chunk->bytes = view->end - chunk->offset;
    return COLLATE_OK;
}

collate_status sample_chunk_find(file_view *view, sample_chunk *chunk, collate_error *error) {
    *chunk = (sample_chunk){0};
    for (size_t i = 0; i < COUNT_OF(containers); i++)
        if (view_has(view, view->start, containers[i].signature))
            return find_in_chunks(view, &containers[i], chunk, error);
    if (view_has(view, view->start, ".snd") || view_has(view, view->start, "dns."))
        return find_in_au(view, chunk, error);
    if (view_has(view, view->start, "NIST_1A"))
        return find_in_sphere(view, chunk, error);
    return COLLATE_OK;
}
