#include "codec/decoder.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/size.h"
#include "codec/files/file_type.h"

enum { SKIP_BYTES = 1 << 16 };

/* MPEG audio has no signature, and can lie in a WAV file, so it comes last. */
static const file_type *const types[] = {&flac_file, &ogg_file, &sndfile_file, &mpeg_file};

struct decoder {
    const file_type *type;
    void *state; /* NULL after a failure */
    audio_info info;
    int64_t position;
    bool is_used; /* since the state was opened */
    file_view view;
};

collate_status check_same_format(const audio_info *info, int rate, int channels,
                                 collate_error *error) {
    if (rate == info->rate && channels == info->channels)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "the sample rate or the channels change in mid-file, from %d Hz and %d to %d Hz "
                "and %d, as when files are joined. Give the parts apart, or make them alike with "
                "`ffmpeg -i FILE OUT.flac`",
                info->rate, info->channels, rate, channels);
}

static void drop_state(decoder *self) {
    if (self->state)
        self->type->close(self->state);
    free(self->state);
    self->state = NULL;
}

/* A failure of the source is the cause of whatever the file's type made of it. */
static collate_status outcome(decoder *self, collate_status status, collate_error *error) {
    if (self->view.failure.status != COLLATE_OK) {
        status = self->view.failure.status;
        if (error)
            *error = self->view.failure;
        self->view.failure.status = COLLATE_OK;
    }
    if (status != COLLATE_OK)
        drop_state(self);
    return status;
}

static collate_status open_state(decoder *self, collate_error *error) {
    self->position = 0;
    self->is_used = false;
    self->info = (audio_info){.dtype = COLLATE_FLOAT32, .stated_frames = -1, .plain_offset = -1};
    self->state = calloc(1, self->type->state_bytes);
    if (!self->state)
        return FAIL_MEMORY(error);
    return outcome(self, self->type->open(self->state, &self->view, &self->info, error), error);
}

static collate_status find_type(decoder *self, collate_error *error) {
    file_view *view = &self->view;
    if (view_has(view, 0, "ID3"))
        view->start = view_skip_tags(view, 0);
    if (view->start > view->end)
        return outcome(self, FAIL_CUT_OFF(error, "it ends within its ID3 tag"), error);
    collate_status status = COLLATE_END;
    for (size_t i = 0; i < COUNT_OF(types) && status == COLLATE_END; i++) {
        self->type = types[i];
        status = open_state(self, error);
    }
    return status;
}

collate_status decoder_open(const byte_source *source, decoder **opened, audio_info *info,
                            collate_error *error) {
    decoder *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->view.source = source;
    self->view.end = source->size;
    collate_status status = find_type(self, error);
    if (status == COLLATE_OK) {
        *info = self->info;
        return COLLATE_OK;
    }
    decoder_close(self);
    *opened = NULL;
    return status;
}

static int64_t frame_bytes(const decoder *self) {
    return (int64_t)dtype_size(self->info.dtype) * self->info.channels;
}

collate_status decoder_read(decoder *self, void *into, int64_t frames, int64_t *got,
                            collate_error *error) {
    *got = 0;
    if (!self->state)
        return FAIL(error, COLLATE_ERROR_STATE, "the decoder has failed before");
    self->is_used = true;
    while (*got < frames) {
        int64_t more = 0;
        char *next = (char *)into + *got * frame_bytes(self);
        TRY(outcome(self, self->type->read(self->state, next, frames - *got, &more, error), error));
        if (more == 0)
            break;
        *got += more;
        self->position += more;
    }
    return COLLATE_OK;
}

static collate_status read_up_to(decoder *self, int64_t frame, collate_error *error) {
    int64_t step = size_ceil_div(SKIP_BYTES, frame_bytes(self)), got = 1;
    void *unwanted = malloc((size_t)(step * frame_bytes(self)));
    collate_status status = unwanted ? COLLATE_OK : FAIL_MEMORY(error);
    while (status == COLLATE_OK && got > 0 && self->position < frame)
        status = decoder_read(self, unwanted, size_min(step, frame - self->position), &got, error);
    free(unwanted);
    return status;
}

/* The caller's buffers go by the first `info`, and a file can be replaced meanwhile. */
static collate_status open_anew(decoder *self, collate_error *error) {
    audio_info first = self->info;
    drop_state(self);
    collate_status status = open_state(self, error);
    if (status == COLLATE_END || (status == COLLATE_OK && (self->info.dtype != first.dtype ||
                                                           self->info.rate != first.rate ||
                                                           self->info.channels != first.channels)))
        status = FAIL(error, COLLATE_ERROR_DATA, "the file has changed since it was opened");
    if (status != COLLATE_OK)
        self->info = first;
    return outcome(self, status, error);
}

collate_status decoder_seek(decoder *self, int64_t frame, collate_error *error) {
    if (frame < 0)
        return REFUSE(error, "cannot seek before the start of the audio");
    frame = size_min(frame, FARTHEST_FRAME);
    if (!self->state)
        TRY(open_anew(self, error));
    bool has_moved =
        frame == self->position || self->type->seek(self->state, frame, &self->position);
    self->is_used = true;
    TRY(outcome(self, COLLATE_OK, error));
    if (!has_moved)
        TRY(open_anew(self, error));
    return self->position < frame ? read_up_to(self, frame, error) : COLLATE_OK;
}

collate_status decoder_find_marks(decoder *self, buffer *marks, bool *has_marks,
                                  collate_error *error) {
    *has_marks = self->type->find_marks;
    if (!*has_marks)
        return decoder_seek(self, 0, error);
    TRY(open_anew(self, error));
    collate_status status = self->type->find_marks(self->state, marks, error);
    /* Whoever reads as far as the damage is told of it then. */
    TRY(outcome(self, status == COLLATE_ERROR_DATA ? COLLATE_OK : status, error));
    return open_anew(self, error);
}

collate_status decoder_resume(decoder *self, const seek_mark *mark, int64_t frame,
                              collate_error *error) {
    if (mark->offset == 0)
        return decoder_seek(self, frame, error);
    bool fits = self->type->resume && mark->offset > 0 && mark->offset < self->view.end &&
                mark->frame > 0 && mark->frame <= size_min(frame, FARTHEST_FRAME);
    for (size_t i = 0; i < COUNT_OF(mark->state); i++)
        fits &= mark->state[i] >= -1 && mark->state[i] <= FARTHEST_FRAME;
    if (!fits)
        return FAIL_WRONG_MARK(error);
    if (!self->state || self->is_used)
        TRY(open_anew(self, error));
    self->is_used = true;
    TRY(outcome(self, self->type->resume(self->state, mark, error), error));
    return decoder_seek(self, frame, error);
}

void decoder_close(decoder *self) {
    if (self)
        drop_state(self);
    free(self);
}
