#include "codec/plugin/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "codec/channels.h"

enum {
    WHOLE_BYTES = 2 << 20, /* a file up to this size is read at once */
    CHUNK_SAMPLES = 8192,
    EXACT_OPUS_SECONDS = 60
};

static byte_range find(const coded_rows *wanted) {
    bool is_whole = wanted->stored_bytes <= WHOLE_BYTES && wanted->start == 0;
    return (byte_range){0, is_whole ? wanted->stored_bytes : 0};
}

static collate_status read_exactly(decoder *from, void *into, int64_t rows, collate_error *error) {
    int64_t got;
    TRY(decoder_read(from, into, rows, &got, error));
    if (got < rows)
        return FAIL(error, COLLATE_ERROR_DATA, "it decodes to fewer samples than the index says");
    return COLLATE_OK;
}

/* With no `into`, the rows are dropped. */
static collate_status read_in_chunks(decoder *from, const audio_info *info, const value_form *form,
                                     char *into, int64_t rows, collate_error *error) {
    float chunk[CHUNK_SAMPLES];
    for (int64_t at = 0, count; at < rows; at += count) {
        count = size_min(CHUNK_SAMPLES / info->channels, rows - at);
        TRY(read_exactly(from, chunk, count, error));
        if (into)
            channels_reduce(into + at * dtype_size(form->dtype), chunk, info->dtype, count,
                            info->channels, form->channel);
    }
    return COLLATE_OK;
}

static bool fits(const audio_info *info, const coded_rows *wanted) {
    const value_form *form = wanted->form;
    collate_dtype dtype = form->channel == CHANNELS_MEAN ? COLLATE_FLOAT32 : info->dtype;
    return dtype == form->dtype && info->rate == form->sample_rate &&
           info->channels > size_max(form->channel, 0) && info->channels <= CHUNK_SAMPLES &&
           wanted->width == (form->channel == CHANNELS_ALL ? info->channels : 1);
}

static collate_status read_rows(decoder *from, const audio_info *info, const coded_rows *wanted,
                                char *into, collate_error *error) {
    if (!fits(info, wanted))
        return FAIL(error, COLLATE_ERROR_DATA, "it is not the audio that the index describes");
    /* After a seek Opus only comes close, and a clip's crop should be a part of the clip. */
    bool walks =
        info->format == AUDIO_OPUS && wanted->first_row <= (int64_t)EXACT_OPUS_SECONDS * info->rate;
    int64_t dropped = walks ? wanted->first_row : 0;
    int64_t target = wanted->start + wanted->first_row - dropped;
    if (target > 0)
        TRY(wanted->mark ? decoder_resume(from, wanted->mark, target, error)
                         : decoder_seek(from, target, error));
    TRY(read_in_chunks(from, info, wanted->form, NULL, dropped, error));
    if (wanted->form->channel == CHANNELS_ALL)
        return read_exactly(from, into, wanted->rows, error);
    return read_in_chunks(from, info, wanted->form, into, wanted->rows, error);
}

static collate_status decode(const coded_rows *wanted, const byte_source *stored, char *into,
                             codec_state *state, collate_error *error) {
    (void)state;
    decoder *from;
    audio_info info;
    collate_status status = decoder_open(stored, &from, &info, error);
    if (status == COLLATE_END)
        return FAIL(error, COLLATE_ERROR_DATA, "it is no audio of a known format");
    TRY(status);
    status = read_rows(from, &info, wanted, into, error);
    decoder_close(from);
    return status;
}

const codec file_codec = {.name = "file", .find = find, .decode = decode};
