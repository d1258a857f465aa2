/* The program gets the file as its standard input and is told the format, so no name reaches its
 * command line, and no playlist can send it to another file or to the network. */
#include "convert/ffmpeg.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/size.h"

struct ffmpeg_format {
    const char *name, *demuxer;
    const char *start; /* and `more` at `position`: a text file might start with letters alone */
    int position, size;
    const char *more;
    enum { ANY_CODEC, ONLY_INT16, SECOND_CHOICE } kind;
};

static const ffmpeg_format formats[] = {
    {"WebM or Matroska", "matroska", "\x1a\x45\xdf\xa3", 0, 0, "", ANY_CODEC},
    {"AAC", "aac", "\xff\xf1", 0, 0, "", ANY_CODEC},
    {"AAC", "aac", "\xff\xf9", 0, 0, "", ANY_CODEC},
    {"AAC", "aac", "\xff\xf0", 0, 0, "", ANY_CODEC},
    {"AAC", "aac", "\xff\xf8", 0, 0, "", ANY_CODEC},
    {"AC-3", "ac3", "\x0b\x77", 0, 0, "", ANY_CODEC},
    {"AMR", "amr", "#!AMR\n", 0, 0, "", ANY_CODEC},
    {"AMR", "amr", "#!AMR-WB\n", 0, 0, "", ANY_CODEC},
    {"WMA or WMV", "asf", "\x30\x26\xb2\x75\x8e\x66", 0, 0, "", ANY_CODEC},
    {"AVI", "avi", "RIFF", 8, 4, "AVI ", ANY_CODEC},
    {"FLV", "flv", "FLV\1", 0, 0, "", ANY_CODEC},
    {"MPEG video", "mpeg", "", 0, 4, "\0\0\1\xba", ANY_CODEC},
    {"WavPack", "wv", "wvpk", 7, 1, "\0", ANY_CODEC},
    {"Monkey's Audio", "ape", "MAC ", 5, 1, "\x0f", ANY_CODEC},
    {"shorten", "shn", "ajkg\1", 0, 0, "", ONLY_INT16},
    {"shorten", "shn", "ajkg\2", 0, 0, "", ONLY_INT16},
    {"WAV", "wav", "RIFF", 8, 4, "WAVE", SECOND_CHOICE},
    {"Ogg", "ogg", "OggS", 4, 1, "\0", SECOND_CHOICE},
    {"AIFF", "aiff", "FORM", 8, 3, "AIF", SECOND_CHOICE},
    {"CAF", "caf", "caff", 4, 1, "\0", SECOND_CHOICE}};

static const ffmpeg_format movie = {.name = "MP4 (m4a) or QuickTime", .demuxer = "mov"},
                           transport_stream = {.name = "an MPEG transport stream",
                                               .demuxer = "mpegts"},
                           sphere = {.name = "SPHERE with shorten compression",
                                     .demuxer = "nistsphere",
                                     .kind = ONLY_INT16};

/* A box has its size and then its name. */
static bool is_movie(span header) {
    static const char *const boxes[] = {"ftyp", "moov", "mdat", "wide"};
    static const char *const pictures[] = {"ftyphei", "ftypmif", "ftypavi"}; /* HEIC and AVIF */
    for (size_t i = 0; i < COUNT_OF(pictures); i++)
        if (span_has(header, 4, pictures[i], 7))
            return false;
    for (size_t i = 0; i < COUNT_OF(boxes); i++)
        if (span_has(header, 4, boxes[i], 4) && (uint8_t)header.data[0] < '\t')
            return true;
    return false;
}

static bool is_transport_stream(span header) {
    enum { PACKET_BYTES = 188, PACKETS = 5 };
    for (int64_t i = 0; i < PACKETS; i++)
        if (!span_has(header, i * PACKET_BYTES, "G", 1))
            return false;
    return memchr(header.data, 0, PACKET_BYTES);
}

const ffmpeg_format *ffmpeg_format_of(span header) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_has(header, 0, formats[i].start, (int64_t)strlen(formats[i].start)) &&
            span_has(header, formats[i].position, formats[i].more, formats[i].size))
            return &formats[i];
    if (SPAN_STARTS_WITH(header, "NIST_1A") &&
        memmem(header.data, (size_t)header.size, ",embedded-shorten", 17))
        return &sphere;
    if (is_movie(header))
        return &movie;
    return is_transport_stream(header) ? &transport_stream : NULL;
}

bool ffmpeg_is_second_choice(const ffmpeg_format *format) {
    return format->kind == SECOND_CHOICE;
}

/* Gives an errno value. Our threads block all signals, which the program must not inherit. */
static int spawn(ffmpeg *self, int input, int output) {
    const char *codec = self->format->kind == ONLY_INT16 ? "pcm_s16le" : "pcm_f32le";
    /* clang-format off */
    const char *arguments[] = {
        "ffmpeg", "-nostdin", "-v", "repeat+error", "-xerror", "-threads", "1",
        "-protocol_whitelist", "file", "-f", self->format->demuxer, "-i", "file:/dev/stdin",
        "-map", "0:a", "-map_metadata", "-1", "-af", "asetpts=N/SR/TB",
        "-c:a", codec, "-flush_packets", "0", "-f", "wav", "pipe:1", NULL};
    /* clang-format on */
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const int streams[] = {input, output, self->messages};
    int code = 0;
    for (int i = 0; i < 3 && code == 0; i++)
        code = posix_spawn_file_actions_adddup2(&files, streams[i], i);
    pid_t process;
    if (code == 0)
        code = posix_spawnp(&process, "ffmpeg", &files, &attributes, (char **)arguments, environ);
    self->process = code == 0 ? process : 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static collate_status start(ffmpeg *self, int input, collate_error *error) {
    int ends[2];
    self->messages = memfd_create("ffmpeg", MFD_CLOEXEC);
    if (self->messages < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, "cannot run ffmpeg");
    self->samples = ends[0];
    int code = spawn(self, input, ends[1]);
    close(ends[1]);
    if (code == ENOENT || code == ENOTDIR)
        return FAIL(
            error, COLLATE_ERROR_DATA,
            "it is %s%s, which only the ffmpeg program decodes. Install FFmpeg (`apt install "
            "ffmpeg`) so that it is on the PATH",
            self->format->name,
            self->format->kind == SECOND_CHOICE ? " with a damaged header or a rare codec" : "");
    errno = code;
    return code == 0 ? COLLATE_OK : FAIL_ERRNO(error, "cannot run ffmpeg");
}

/* Its wait status, or -1 in a program that ignores SIGCHLD. */
static int wait_for_end(ffmpeg *self) {
    int status = -1;
    while (waitpid(self->process, &status, 0) < 0 && errno == EINTR)
        continue;
    self->process = 0;
    return status;
}

/* A line starts with "[PART @ ADDRESS] ". */
static collate_status fail_with_line(const ffmpeg *self, const char *line, collate_error *error) {
    const char *past_part = *line == '[' ? strstr(line, "] ") : NULL;
    line = past_part ? past_part + 2 : line;
    if (strncmp(line, "file:/dev/stdin: ", 17) == 0)
        line += 17;
    return FAIL(
        error, COLLATE_ERROR_DATA,
        "ffmpeg cannot decode it as %s, so it is damaged, cut off or of an unknown codec: %.*s%s",
        self->format->name, (int)strcspn(line, "\n"), line,
        self->format == &sphere ? ". If it is mu-law, unpack it with sph2pipe" : "");
}

/* It ends well after a demuxer has found the file cut off. A video's decoder may say anything. */
static collate_status finish(ffmpeg *self, collate_error *error) {
    int status = wait_for_end(self);
    char said[4096] = {0}, demuxer[32] = "[";
    if (pread(self->messages, said, sizeof said - 1, 0) < 0)
        return FAIL_ERRNO(error, "cannot read what ffmpeg said");
    if (strstr(said, "matches no streams"))
        return FAIL(error, COLLATE_ERROR_DATA, "it is %s with no audio track", self->format->name);
    if (strstr(said, "exactly one stream") || strstr(said, "more than one stream"))
        return FAIL(error, COLLATE_ERROR_DATA, SEVERAL_TRACKS_TEXT);
    const char *complaint =
        strstr(said, strncat(demuxer, self->format->demuxer, sizeof demuxer - 2));
    if (complaint || (status != 0 && *said))
        return fail_with_line(self, complaint ? complaint : said, error);
    if (status > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 1)
        return fail_with_line(self, "its decoder gave up", error);
    if (status > 0)
        return FAIL(error, COLLATE_ERROR_IO, "ffmpeg was stopped before the end of the file");
    return COLLATE_OK;
}

/* `*got` is less than `bytes` only once the program has ended. */
static collate_status receive(ffmpeg *self, void *into, int64_t bytes, int64_t *got,
                              collate_error *error) {
    for (*got = 0; *got < bytes && self->process;) {
        ssize_t more = read(self->samples, (char *)into + *got, (size_t)(bytes - *got));
        if (more < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot read from ffmpeg");
        if (more == 0)
            return finish(self, error);
        *got += size_max(more, 0);
    }
    return COLLATE_OK;
}

static collate_status receive_header(ffmpeg *self, void *into, int64_t bytes,
                                     collate_error *error) {
    int64_t got;
    TRY(receive(self, into, bytes, &got, error));
    return got == bytes ? COLLATE_OK : fail_with_line(self, "it gave no audio", error);
}

/* The program does not notice if shorten ends early. */
static int64_t frames_stated(const ffmpeg_format *format, span header) {
    static const char name[] = "\nsample_count -i ";
    char text[FFMPEG_HEADER_BYTES + 1] = {0};
    memcpy(text, header.data, (size_t)size_min(header.size, FFMPEG_HEADER_BYTES));
    const char *line = format == &sphere ? strstr(text, name) : NULL;
    return line ? size_max(strtoll(line + strlen(name), NULL, 10), -1) : -1;
}

collate_status ffmpeg_open(ffmpeg *self, span header, int fd, audio_info *info,
                           collate_error *error) {
    const ffmpeg_format *format = ffmpeg_format_of(header);
    *self = (ffmpeg){.format = format,
                     .samples = -1,
                     .messages = -1,
                     .stated_frames = frames_stated(format, header)};
    TRY(start(self, fd, error));
    bool is_int16 = format->kind == ONLY_INT16;
    *info = (audio_info){.dtype = is_int16 ? COLLATE_INT16 : COLLATE_FLOAT32,
                         .bits = is_int16 ? 16 : 0,
                         .stated_frames = self->stated_frames,
                         .plain_offset = -1};
    struct {
        char name[4];
        uint32_t bytes;
    } chunk;
    struct {
        uint16_t codec, channels;
        int32_t rate;
        char rest[248];
    } content = {0};
    TRY(receive_header(self, &content, strlen("RIFFsizeWAVE"), error));
    for (;;) {
        TRY(receive_header(self, &chunk, sizeof chunk, error));
        if (memcmp(chunk.name, "data", 4) == 0 || chunk.bytes >= sizeof content)
            break;
        TRY(receive_header(self, &content, chunk.bytes + chunk.bytes % 2, error));
        if (memcmp(chunk.name, "fmt ", 4) == 0) {
            info->channels = content.channels;
            info->rate = content.rate;
        }
    }
    if (memcmp(chunk.name, "data", 4) != 0 || info->rate <= 0 || info->channels == 0)
        return fail_with_line(self, "it gave no WAV header", error);
    self->frame_bytes = (int64_t)dtype_size(info->dtype) * info->channels;
    return COLLATE_OK;
}

collate_status ffmpeg_read(ffmpeg *self, void *into, int64_t frames, int64_t *got,
                           collate_error *error) {
    collate_status status = receive(self, into, frames * self->frame_bytes, got, error);
    *got /= self->frame_bytes;
    self->frames += *got;
    if (status == COLLATE_OK && *got < frames && self->frames < self->stated_frames)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the file is cut off: it holds %" PRId64 " of %" PRId64 " samples",
                    self->frames, self->stated_frames);
    return status;
}

void ffmpeg_close(ffmpeg *self) {
    if (!self->format)
        return;
    if (self->process && waitpid(self->process, NULL, WNOHANG) == 0) {
        kill(self->process, SIGKILL);
        wait_for_end(self);
    }
    if (self->samples >= 0)
        close(self->samples);
    if (self->messages >= 0)
        close(self->messages);
    self->format = NULL;
}
