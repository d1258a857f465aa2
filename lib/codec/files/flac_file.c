/* FLAC, through libFLAC. Each frame has a checksum, so the MD5 sum of the whole is not checked. */
#include <FLAC/stream_decoder.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/dtype.h"
#include "base/size.h"
#include "codec/files/file_type.h"

typedef struct {
    file_view *view;
    audio_info *info;
    FLAC__StreamDecoder *library;
    int64_t offset;       /* of the next byte that the library gets */
    int64_t first_number; /* of the first sample: not 0 in a piece that was copied from a stream */
    int64_t next;         /* the position that follows the block */
    buffer block;         /* the samples of the last FLAC frame */
    int64_t given;        /* bytes of the block */
    bool has_begun, has_ended, has_lost_frames;
    collate_error failure; /* in a callback */
} flac;

static FLAC__StreamDecoderReadStatus on_read(const FLAC__StreamDecoder *library, FLAC__byte *into,
                                             size_t *bytes, void *context) {
    (void)library;
    flac *self = context;
    *bytes = (size_t)view_copy(self->view, self->offset, (int64_t)*bytes, into);
    self->offset += (int64_t)*bytes;
    return *bytes > 0 ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                      : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static FLAC__StreamDecoderSeekStatus on_seek(const FLAC__StreamDecoder *library,
                                             FLAC__uint64 offset, void *context) {
    (void)library;
    flac *self = context;
    if (offset > (uint64_t)(self->view->end - self->view->start))
        return FLAC__STREAM_DECODER_SEEK_STATUS_ERROR;
    self->offset = self->view->start + (int64_t)offset;
    return FLAC__STREAM_DECODER_SEEK_STATUS_OK;
}

static FLAC__StreamDecoderTellStatus on_tell(const FLAC__StreamDecoder *library,
                                             FLAC__uint64 *offset, void *context) {
    (void)library;
    const flac *self = context;
    *offset = (uint64_t)(self->offset - self->view->start);
    return FLAC__STREAM_DECODER_TELL_STATUS_OK;
}

static FLAC__StreamDecoderLengthStatus on_length(const FLAC__StreamDecoder *library,
                                                 FLAC__uint64 *bytes, void *context) {
    (void)library;
    const flac *self = context;
    *bytes = (uint64_t)(self->view->end - self->view->start);
    return FLAC__STREAM_DECODER_LENGTH_STATUS_OK;
}

static FLAC__bool on_eof(const FLAC__StreamDecoder *library, void *context) {
    (void)library;
    const flac *self = context;
    return self->offset >= self->view->end;
}

static void on_error(const FLAC__StreamDecoder *library, FLAC__StreamDecoderErrorStatus status,
                     void *context) {
    (void)library, (void)status;
    ((flac *)context)->has_lost_frames = true;
}

static void on_metadata(const FLAC__StreamDecoder *library, const FLAC__StreamMetadata *block,
                        void *context) {
    (void)library;
    audio_info *info = ((flac *)context)->info;
    if (block->type != FLAC__METADATA_TYPE_STREAMINFO || info->channels > 0)
        return;
    const FLAC__StreamMetadata_StreamInfo *stated = &block->data.stream_info;
    info->rate = (int)stated->sample_rate;
    info->channels = (int)stated->channels;
    info->bits = (int)stated->bits_per_sample;
    info->dtype = info->bits <= 16 ? COLLATE_INT16 : COLLATE_FLOAT32;
    info->stated_frames = stated->total_samples > 0 ? (int64_t)stated->total_samples : -1;
}

static inline void interleave(const audio_info *info, int64_t channels,
                              const FLAC__int32 *const *planes, int64_t frames, void *into) {
    for (int64_t c = 0; c < channels; c++) {
        const FLAC__int32 *plane = planes[c];
        if (info->dtype == COLLATE_INT16) {
            int shift = 16 - info->bits;
            for (int64_t i = 0; i < frames; i++)
                ((int16_t *)into)[i * channels + c] = (int16_t)((uint32_t)plane[i] << shift);
        } else {
            float scale = 1.0F / (float)(INT64_C(1) << (info->bits - 1));
            for (int64_t i = 0; i < frames; i++)
                ((float *)into)[i * channels + c] = (float)plane[i] * scale;
        }
    }
}

static collate_status take_frame(flac *self, const FLAC__FrameHeader *header,
                                 const FLAC__int32 *const *planes, collate_error *error) {
    const audio_info *info = self->info;
    int64_t number = (int64_t)header->number.sample_number, frames = header->blocksize;
    if (!self->has_begun)
        self->first_number = number;
    self->has_begun = true;
    /* libFLAC makes up for missing frames with silence, which comes as further blocks. */
    if (self->has_lost_frames || self->block.size > 0 || number - self->first_number != self->next)
        return FAIL_DAMAGED(error, "a FLAC frame is bad or missing at %.3f s",
                            (double)self->next / info->rate);
    TRY(check_same_format(info, (int)header->sample_rate, (int)header->channels, error));
    if ((int)header->bits_per_sample != info->bits)
        return FAIL_DAMAGED(error, "its samples change from %d to %u bits", info->bits,
                            header->bits_per_sample);
    int64_t bytes = frames * info->channels * dtype_size(info->dtype);
    TRY(buffer_reserve(&self->block, bytes, error));
    if (info->channels == 1) /* as a constant, so that the loop is vectorised */
        interleave(info, 1, planes, frames, self->block.data);
    else
        interleave(info, info->channels, planes, frames, self->block.data);
    self->block.size = bytes;
    self->next += frames;
    return COLLATE_OK;
}

static FLAC__StreamDecoderWriteStatus on_frame(const FLAC__StreamDecoder *library,
                                               const FLAC__Frame *frame,
                                               const FLAC__int32 *const *planes, void *context) {
    (void)library;
    flac *self = context;
    return take_frame(self, &frame->header, planes, &self->failure) == COLLATE_OK
               ? FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE
               : FLAC__STREAM_DECODER_WRITE_STATUS_ABORT;
}

static collate_status open_flac(void *state, file_view *view, audio_info *info,
                                collate_error *error) {
    if (!view_has(view, view->start, "fLaC"))
        return COLLATE_END;
    flac *self = state;
    self->view = view;
    self->info = info;
    self->offset = view->start;
    self->library = FLAC__stream_decoder_new();
    if (!self->library || FLAC__stream_decoder_init_stream(
                              self->library, on_read, on_seek, on_tell, on_length, on_eof, on_frame,
                              on_metadata, on_error, self) != FLAC__STREAM_DECODER_INIT_STATUS_OK)
        return FAIL_MEMORY(error);
    if (!FLAC__stream_decoder_process_until_end_of_metadata(self->library) || info->rate == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "the FLAC header is damaged or cut off");
    self->has_lost_frames = false;
    info->format = AUDIO_FLAC;
    info->seeks_at_once = true;
    return COLLATE_OK;
}

/* Leaves the block empty at the end. */
static collate_status decode_frame(flac *self, collate_error *error) {
    enum { SYNC_CODE = 0xfff8 };
    file_view *view = self->view;
    int64_t stated = self->info->stated_frames;
    FLAC__uint64 told = 0;
    FLAC__stream_decoder_get_decode_position(self->library, &told);
    int64_t at = view->start + (int64_t)told;
    self->block.size = self->given = 0;
    /* What follows the stated samples is more of them, or tags that the library must not search. */
    if (self->next != stated || (view_number(view, at, 2, true) & ~1) == SYNC_CODE)
        FLAC__stream_decoder_process_single(self->library);
    if (self->block.size > 0 && self->failure.status == COLLATE_OK)
        return COLLATE_OK;
    if (view_has(view, view_skip_tags(view, at), "fLaC"))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is several FLAC files joined, each with its header. Give them apart");
    if (self->failure.status != COLLATE_OK)
        return FAIL(error, self->failure.status, "%s", self->failure.message);
    if (FLAC__stream_decoder_get_state(self->library) ==
        FLAC__STREAM_DECODER_MEMORY_ALLOCATION_ERROR)
        return FAIL_MEMORY(error);
    if (self->next < stated)
        return FAIL_CUT_OFF(error, "it holds %" PRId64 " of %" PRId64 " samples", self->next,
                            stated);
    if (self->next != stated && view_number(view, at, 1, true) == SYNC_CODE >> 8)
        return FAIL_CUT_OFF(error, "its last FLAC frame is not whole");
    self->has_ended = true;
    return COLLATE_OK;
}

static collate_status read_flac(void *state, void *into, int64_t frames, int64_t *got,
                                collate_error *error) {
    flac *self = state;
    if (self->given == self->block.size && !self->has_ended)
        TRY(decode_frame(self, error));
    int64_t frame_bytes = (int64_t)dtype_size(self->info->dtype) * self->info->channels;
    *got = size_min(frames, (self->block.size - self->given) / frame_bytes);
    if (*got > 0)
        memcpy(into, self->block.data + self->given, (size_t)(*got * frame_bytes));
    self->given += *got * frame_bytes;
    return COLLATE_OK;
}

static bool seek_flac(void *state, int64_t frame, int64_t *position) {
    enum { QUICKER_TO_DECODE = 16384 };
    flac *self = state;
    if (self->info->stated_frames > 0)
        frame = size_min(frame, self->info->stated_frames - 1);
    if (frame >= *position && frame - *position < QUICKER_TO_DECODE)
        return true;
    if (!self->has_begun && decode_frame(self, NULL) != COLLATE_OK)
        return false;
    self->block.size = self->given = 0;
    self->has_ended = self->has_lost_frames = false;
    self->next = *position = frame;
    return FLAC__stream_decoder_seek_absolute(self->library,
                                              (uint64_t)(self->first_number + frame)) &&
           self->block.size > 0 && self->failure.status == COLLATE_OK;
}

static void close_flac(void *state) {
    flac *self = state;
    if (self->library)
        FLAC__stream_decoder_delete(self->library);
    buffer_free(&self->block);
}

const file_type flac_file = {.state_bytes = sizeof(flac),
                             .open = open_flac,
                             .seek = seek_flac,
                             .read = read_flac,
                             .close = close_flac};
