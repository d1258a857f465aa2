#include "convert/audio_stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "convert/audio.h"

enum { SKIP_BYTES = 1 << 16 };

bool audio_has_signature(span bytes) {
    /* Each is more than letters, which a text file might start with. */
    static const struct {
        const char *start;
        int64_t position, size;
        const char *more;
    } signatures[] = {{"RIFX", 8, 4, "WAVE"}, {"RF64", 8, 4, "WAVE"}, {"riff", 4, 2, "\x2e\x91"},
                      {"fLaC", 5, 1, "\0"},   {".snd", 4, 1, "\0"},   {"NIST_1A", 7, 1, "\n"},
                      {"ID3", 4, 1, "\0"}};
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (span_has(bytes, 0, signatures[i].start, (int64_t)strlen(signatures[i].start)) &&
            span_has(bytes, signatures[i].position, signatures[i].more, signatures[i].size))
            return true;
    bool is_mp3 = bytes.size > 1 && bytes.data[0] == '\xff' && (bytes.data[1] & 0xe6) == 0xe2;
    return is_mp3 || ffmpeg_format_of(bytes);
}

int64_t audio_frame_bytes(const audio_info *info) {
    return (int64_t)dtype_size(info->dtype) * info->channels;
}

static collate_status read_input(void *context, int64_t offset, int64_t bytes, char *into,
                                 collate_error *error) {
    const audio_stream *self = context;
    if (!self->bytes)
        return file_read_at(self->fd, into, bytes, offset, error);
    memcpy(into, self->bytes + offset, (size_t)bytes);
    return COLLATE_OK;
}

/* From past an ID3 tag, which AAC files have as MP3 files do. */
static collate_status read_header(audio_stream *self, char *into, span *header,
                                  collate_error *error) {
    enum { ID3_HEADER = 10 };
    *header = (span){into, size_min(self->input.size, FFMPEG_HEADER_BYTES)};
    TRY(read_input(self, 0, header->size, into, error));
    if (!SPAN_STARTS_WITH(*header, "ID3") || header->size < ID3_HEADER)
        return COLLATE_OK;
    int64_t tag = 0;
    for (int i = 6; i < ID3_HEADER; i++)
        tag = tag << 7 | (into[i] & 0x7f);
    if (ID3_HEADER + tag >= self->input.size)
        return COLLATE_OK;
    header->size = size_min(self->input.size - ID3_HEADER - tag, FFMPEG_HEADER_BYTES);
    return read_input(self, ID3_HEADER + tag, header->size, into, error);
}

static collate_status open_program(audio_stream *self, span header, collate_error *error) {
    if (self->bytes) { /* a pipe would not do, since MP4 often has its index last */
        self->fd = memfd_create("audio", MFD_CLOEXEC);
        if (self->fd < 0)
            return FAIL_ERRNO(error, "cannot hand the audio to ffmpeg");
        TRY(file_write_at(self->fd, self->bytes, self->input.size, 0, error));
    }
    return ffmpeg_open(&self->program, header, self->fd, &self->info, error);
}

collate_status audio_stream_open(audio_stream *self, const char *path, span bytes,
                                 collate_error *error) {
    *self = (audio_stream){
        .input = {read_input, self, bytes.size}, .bytes = path ? NULL : bytes.data, .fd = -1};
    if (path) {
        TRY(files_open(path, &self->fd, error));
        self->input.size = lseek(self->fd, 0, SEEK_END);
    }
    if (self->input.size < 0)
        return FAIL_ERRNO(error, "cannot read");
    if (self->input.size == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "the file is empty");
    char start[FFMPEG_HEADER_BYTES];
    span header;
    TRY(read_header(self, start, &header, error));
    /* This comes first, since the MP3 frames in a video would pass for a damaged MP3 file. */
    const ffmpeg_format *format = ffmpeg_format_of(header);
    if (!format || ffmpeg_is_second_choice(format)) {
        collate_status status = decoder_open(&self->input, &self->decoder, &self->info, error);
        if (status != COLLATE_END)
            return status;
    }
    if (format)
        return open_program(self, header, error);
    if (audio_has_signature(header))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "cannot decode the audio: its header is damaged or its codec is unknown");
    return FAIL(error, COLLATE_ERROR_DATA,
                "not audio of a known format, such as WAV, FLAC, MP3, Ogg, SPHERE, m4a or WebM");
}

collate_status audio_stream_read(audio_stream *self, void *into, int64_t frames, int64_t *got,
                                 collate_error *error) {
    collate_status status = self->decoder ? decoder_read(self->decoder, into, frames, got, error)
                                          : ffmpeg_read(&self->program, into, frames, got, error);
    self->position += *got;
    /* Silence and Opus expand far more than gzip does, so this is ten times its limit. */
    self->decoded_bytes += *got * audio_frame_bytes(&self->info);
    if (status == COLLATE_OK &&
        self->decoded_bytes > files_expansion_limit(size_mul(self->input.size, 10)))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it decodes to more than 1,000 times its size plus 1 GiB, which is the limit");
    return status;
}

/* Stops at the end. */
static collate_status read_up_to(audio_stream *self, int64_t frame, collate_error *error) {
    int64_t step = size_ceil_div(SKIP_BYTES, audio_frame_bytes(&self->info)), got = 1;
    void *unwanted = malloc((size_t)(step * audio_frame_bytes(&self->info)));
    collate_status status = unwanted ? COLLATE_OK : FAIL_MEMORY(error);
    while (status == COLLATE_OK && got > 0 && self->position < frame)
        status =
            audio_stream_read(self, unwanted, size_min(step, frame - self->position), &got, error);
    free(unwanted);
    return status;
}

collate_status audio_stream_seek(audio_stream *self, const seek_mark *mark, int64_t frame,
                                 collate_error *error) {
    if (!self->decoder)
        return read_up_to(self, frame, error);
    self->position = frame;
    return decoder_resume(self->decoder, mark, frame, error);
}

static collate_status seek_near_end(audio_stream *self, collate_error *error) {
    buffer marks = {0};
    bool has_marks;
    collate_status status = decoder_find_marks(self->decoder, &marks, &has_marks, error);
    int64_t count = BUFFER_COUNT(marks, seek_mark);
    /* The last marks may serve only frames past the end. */
    for (int64_t got = 0; status == COLLATE_OK && got == 0; count--) {
        seek_mark mark = count > 0 ? BUFFER_ITEMS(marks, seek_mark)[count - 1] : (seek_mark){0};
        float frame[UINT8_MAX]; /* the most channels that Ogg has */
        status = audio_stream_seek(self, &mark, mark.frame, error);
        if (count == 0)
            break;
        if (status == COLLATE_OK)
            status = audio_stream_read(self, frame, 1, &got, error);
    }
    buffer_free(&marks);
    return status;
}

collate_status audio_stream_measure(audio_stream *self, int64_t *frames, collate_error *error) {
    *frames = self->info.stated_frames;
    if (*frames >= 0 && self->info.format != AUDIO_MP3) /* of joined files, it has the first's */
        return COLLATE_OK;
    if (self->decoder)
        TRY(seek_near_end(self, error));
    TRY(read_up_to(self, SIZE_HUGE, error));
    *frames = self->position;
    return COLLATE_OK;
}

void audio_stream_close(audio_stream *self) {
    decoder_close(self->decoder);
    ffmpeg_close(&self->program);
    if (self->fd >= 0)
        close(self->fd);
}
