/* MP3, and MPEG layers I and II, through mpg123, which is fed one frame at a time. */
#include <mpg123.h>
#include <string.h>

#include "base/size.h"
#include "codec/files/file_type.h"
#include "codec/files/mpeg_frames.h"

enum { OVERLAPPING_FRAMES = 2 }; /* that sound into the next one */

typedef struct {
    mpeg_index index;
    mpg123_handle *library;
    int64_t position, earliest; /* which is not 0 after a start from a mark */
    int64_t fed;                /* the number of the frame that the library expects next */
    unsigned char *block;       /* the library's samples of the frame before that */
} mpeg;

static collate_status open_mpeg(void *state, file_view *view, audio_info *info,
                                collate_error *error) {
    mpeg *self = state;
    TRY(mpeg_index_open(&self->index, view, error));
    const mpeg_frame *first = &self->index.first;
    const mpeg_summary *summary = &self->index.summary;
    info->format = AUDIO_MP3;
    info->rate = first->rate;
    info->channels = first->channels;
    if (summary->frames > 0)
        info->stated_frames =
            size_max(summary->frames * first->samples - summary->delay - summary->padding, 0);
    long flags = MPG123_QUIET | MPG123_NO_READAHEAD | MPG123_IGNORE_INFOFRAME | MPG123_NO_RESYNC;
    self->library = mpg123_new(NULL, NULL);
    if (!self->library)
        return FAIL_MEMORY(error);
    if (mpg123_param(self->library, MPG123_FLAGS, flags, 0) != MPG123_OK ||
        mpg123_format_none(self->library) != MPG123_OK ||
        mpg123_format(self->library, first->rate, first->channels, MPG123_ENC_FLOAT_32) !=
            MPG123_OK)
        return FAIL(error, COLLATE_ERROR_STATE, "mpg123: %s", mpg123_strerror(self->library));
    self->fed = SIZE_HUGE;
    return COLLATE_OK;
}

/* The frame from which decoding gives frame `number` the bits that it gives from the start. */
static int64_t lead_in(const mpeg_index *index, int64_t number) {
    enum { RESERVOIR_BYTES = 511, FILTER_PERIOD = 8 };
    number = size_max(number - OVERLAPPING_FRAMES, index->base);
    int64_t earliest = size_max(number - RESERVOIR_BYTES, index->base);
    mpeg_frame frame;
    for (int bytes = 0; number > earliest && bytes < RESERVOIR_BYTES;)
        if (mpeg_frame_at(index, mpeg_place_of(index, --number).offset, &frame))
            bytes += frame.bytes - frame.data_offset;
    /* The synthesis filter's ring must be at the same turn, or its sums round differently. */
    return size_max(number - number % FILTER_PERIOD, index->base);
}

static collate_status start_at(mpeg *self, int64_t number, collate_error *error) {
    self->fed = number;
    if (self->index.free_bytes > 0) /* mpg123 leaves the header out */
        mpg123_param(self->library, MPG123_FREEFORMAT_SIZE, self->index.free_bytes - 4, 0);
    return mpg123_open_feed(self->library) == MPG123_OK ? COLLATE_OK : FAIL_MEMORY(error);
}

/* Keeps only the data that later frames refer to. Given a frame whose own earlier data is missing,
 * mpg123 may stop halfway, which would leave the ring at another turn. */
static const uint8_t *silenced(const mpeg_frame *frame, const uint8_t *bytes, uint8_t *copy) {
    memcpy(copy, bytes, (size_t)frame->bytes);
    uint8_t *side = copy + frame->side_offset;
    side[1] &= frame->samples == 1152 ? 0x80 : 0; /* the first 9 or 8 bits say where data starts */
    memset(side + 2, 0, (size_t)(frame->data_offset - frame->side_offset - 2));
    return copy;
}

static collate_status decode_frame(mpeg *self, bool is_heard, collate_error *error) {
    const mpeg_index *index = &self->index;
    int64_t offset = mpeg_place_of(index, self->fed).offset;
    mpeg_frame frame;
    const uint8_t *bytes =
        mpeg_frame_at(index, offset, &frame) ? view_at(index->view, offset, frame.bytes) : NULL;
    uint8_t copy[MPEG_LARGEST_FRAME];
    if (bytes && !is_heard && frame.layer == 3 && frame.bytes <= MPEG_LARGEST_FRAME)
        bytes = silenced(&frame, bytes, copy);
    int result = bytes ? mpg123_feed(self->library, bytes, (size_t)frame.bytes) : MPG123_ERR;
    size_t made = 0;
    if (result == MPG123_OK)
        do
            result = mpg123_decode_frame(self->library, NULL, &self->block, &made);
        while (result == MPG123_NEW_FORMAT);
    if (result != MPG123_OK ||
        made != (size_t)(index->first.samples * index->first.channels) * sizeof(float))
        return FAIL_DAMAGED(error, "the MPEG frame at %.3f s cannot be decoded",
                            (double)self->fed * index->first.samples / index->first.rate);
    self->fed++;
    return COLLATE_OK;
}

/* Lowers `*end` to where the audio ends. Both count the encoder's delay in. */
static collate_status find_end(mpeg_index *index, int64_t *end, collate_error *error) {
    int64_t samples = index->first.samples, stated = index->summary.frames;
    int64_t stated_end = stated * samples - index->summary.padding;
    TRY(mpeg_index_extend(index, *end / samples, error));
    if (stated > 0 && *end > stated_end) {
        TRY(mpeg_index_extend(index, stated + 1, error));
        if (index->count == stated)
            *end = stated_end;
    }
    *end = size_min(*end, index->count * samples);
    return COLLATE_OK;
}

static collate_status read_mpeg(void *state, void *into, int64_t frames, int64_t *got,
                                collate_error *error) {
    mpeg *self = state;
    int64_t samples = self->index.first.samples;
    int64_t at = self->position + self->index.summary.delay;
    int64_t number = at / samples, end = (number + 1) * samples;
    TRY(find_end(&self->index, &end, error));
    if (end <= at)
        return COLLATE_OK;
    if (number < self->fed - 1 || (number > self->fed && lead_in(&self->index, number) > self->fed))
        TRY(start_at(self, lead_in(&self->index, number), error));
    while (self->fed <= number)
        TRY(decode_frame(self, self->fed >= number - OVERLAPPING_FRAMES, error));
    int64_t frame_bytes = self->index.first.channels * (int64_t)sizeof(float);
    *got = size_min(frames, end - at);
    memcpy(into, self->block + at % samples * frame_bytes, (size_t)(*got * frame_bytes));
    self->position += *got;
    return COLLATE_OK;
}

static bool seek_mpeg(void *state, int64_t frame, int64_t *position) {
    mpeg *self = state;
    self->position = *position = frame;
    return frame >= self->earliest;
}

enum { MARK_NUMBER, MARK_OWED }; /* of the MPEG frame at its offset */

static collate_status find_marks(void *state, buffer *marks, collate_error *error) {
    enum { FRAMES_BETWEEN = 32 };
    mpeg_index *index = &((mpeg *)state)->index;
    for (int64_t number = FRAMES_BETWEEN;; number += FRAMES_BETWEEN) {
        TRY(mpeg_index_extend(index, number + 1, error));
        if (index->count <= number)
            return COLLATE_OK;
        int64_t base = lead_in(index, number);
        mpeg_place place = mpeg_place_of(index, base);
        seek_mark mark = {number * index->first.samples - index->summary.delay,
                          place.offset,
                          {[MARK_NUMBER] = base, [MARK_OWED] = place.owed}};
        if (base > 0)
            TRY(buffer_append(marks, &mark, sizeof mark, error));
    }
}

static collate_status resume_mpeg(void *state, const seek_mark *mark, collate_error *error) {
    mpeg *self = state;
    mpeg_index *index = &self->index;
    int64_t number = mark->state[MARK_NUMBER];
    if (number < 0 || number > (mark->frame + index->summary.delay) / index->first.samples)
        return FAIL_WRONG_MARK(error);
    index->base = index->count = number;
    index->next = mark->offset;
    index->owed = mark->state[MARK_OWED];
    self->earliest = mark->frame;
    return COLLATE_OK;
}

static void close_mpeg(void *state) {
    mpeg *self = state;
    mpg123_delete(self->library);
    buffer_free(&self->index.places);
}

const file_type mpeg_file = {sizeof(mpeg), open_mpeg,  seek_mpeg,  read_mpeg,
                             close_mpeg,   find_marks, resume_mpeg};
