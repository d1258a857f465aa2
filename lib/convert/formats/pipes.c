#include "convert/formats/pipes.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "convert/names.h"
#include "convert/text_file.h"

typedef struct {
    conversion *conversion;
    audio_source *source;
    char *rest;
    int inputs, outputs;
    int rate, channels; /* of the output, or 0 */
} command_line;

/* Cuts off a word, or what is between a pair of quotes. */
static char *take_argument(command_line *self) {
    char *word = self->rest, *end = *word == '"' || *word == '\'' ? strchr(word + 1, *word) : NULL;
    if (!end)
        return line_take_word(&self->rest);
    *end = '\0';
    self->rest = end + 1 + strspn(end + 1, BLANKS);
    return word + 1;
}

static bool take_input(command_line *self, const char *path) {
    self->source->path.text = path;
    return self->inputs++ == 0 && *path && !strstr(path, "://");
}

/* "16000" or "16k" */
static bool take_count(char *text, int *count) {
    char *last = text + strlen(text) - (*text != '\0');
    double value, scale = *last == 'k' ? 1000 : 1;
    if (*last == 'k')
        *last = '\0';
    *count = line_to_number(text, &value) ? rate_from_number(value * scale) : 0;
    return *count > 0;
}

static bool is_one_of(const char *word, const char *list) {
    return name_is_in(word, list) && strstr(list, word); /* options differ by their case */
}

/* Each of these takes one word, with its value, and only if that leaves the samples as they are. */

static bool take_cat(command_line *self, char *word) {
    return *word != '-' && take_input(self, word);
}

static bool take_flac(command_line *self, char *word) {
    if (*word != '-')
        return take_input(self, word);
    if (word[1] == '-')
        return is_one_of(word + 2, "decode stdout silent totally-silent force");
    return word[1] && !word[1 + strspn(word + 1, "cdsf")];
}

static bool take_sph2pipe(command_line *self, char *word) {
    if (*word != '-')
        return take_input(self, word);
    if (strcmp(word, "-p") == 0)
        return true;
    if (word[1] != 'f' && word[1] != 'c')
        return false;
    const char *value = word[2] ? word + 2 : take_argument(self);
    if (word[1] == 'f')
        return name_is_in(value, "wav rif");
    audio_source_take_channel(self->conversion, self->source, *value - '1');
    return name_is_in(value, "1 2");
}

/* An option belongs to the file after it. Before the input it would override the file's header. */
static bool take_sox(command_line *self, char *word) {
    if (self->outputs > 0) { /* effects */
        if (strcmp(word, "rate") == 0)
            return take_count(take_argument(self), &self->rate);
        if (strcmp(word, "channels") == 0)
            return take_count(take_argument(self), &self->channels);
        int channel;
        if (strcmp(word, "remix") != 0 || self->source->channels ||
            !take_count(take_argument(self), &channel))
            return false;
        audio_source_take_channel(self->conversion, self->source, channel - 1);
        return true;
    }
    if (strcmp(word, "-") == 0)
        return ++self->outputs == self->inputs;
    if (*word != '-')
        return take_input(self, word);
    if (is_one_of(word, "-q -R -D -V -V0 -V1 -V2 -V3 --no-dither --no-show-progress"))
        return true;
    char option = word[1];
    if (option == '-' && is_one_of(word, "--type --rate --channels --bits --encoding"))
        option = word[2];
    char *value = word[1] == '-' || !word[2] ? take_argument(self) : word + 2;
    if (option == 't')
        return name_is_in(value, self->inputs ? "wav flac" : AUDIO_EXTENSIONS " nist vorbis");
    if (self->inputs == 0)
        return false;
    switch (option) {
    case 'r': return take_count(value, &self->rate);
    case 'c': return take_count(value, &self->channels);
    case 'b': return name_is_in(value, "16 24 32");
    case 'e': return name_is_in(value, "signed signed-integer float floating-point");
    default: return false;
    }
}

static bool take_ffmpeg(command_line *self, char *word) {
    if (is_one_of(word, "-nostdin -hide_banner -nostats -y -vn -sn -dn -bitexact"))
        return true;
    if (is_one_of(word, "- pipe: pipe:1 /dev/stdout"))
        return ++self->outputs == self->inputs;
    char *value = take_argument(self);
    if (is_one_of(word, "-v -loglevel -threads"))
        return true;
    if (strcmp(word, "-i") == 0)
        return take_input(self, value);
    if (self->inputs == 0 || self->outputs > 0)
        return false;
    if (strcmp(word, "-ar") == 0)
        return take_count(value, &self->rate);
    if (strcmp(word, "-ac") == 0)
        return take_count(value, &self->channels);
    if (is_one_of(word, "-acodec -c:a -codec:a"))
        return name_is_in(value, "pcm_s16le pcm_s24le pcm_s32le pcm_f32le flac");
    if (is_one_of(word, "-ab -b:a")) /* which means nothing for these formats */
        return true;
    return strcmp(word, "-f") == 0 && name_is_in(value, "wav flac");
}

static const struct {
    const char *name;
    bool (*take)(command_line *self, char *word);
    int outputs;
} programs[] = {{"cat", take_cat, 0},
                {"flac", take_flac, 0},
                {"sph2pipe", take_sph2pipe, 0},
                {"sox", take_sox, 1},
                {"ffmpeg", take_ffmpeg, 1}};

static bool understand(command_line *self) {
    char *quiet = strstr(self->rest, " 2>/dev/null");
    if (quiet && !quiet[strlen(" 2>/dev/null")])
        *quiet = '\0';
    if (strpbrk(self->rest, "|;&<>`$"))
        return false;
    const char *name = name_of_file(take_argument(self));
    size_t program = 0;
    while (program < COUNT_OF(programs) && strcmp(name, programs[program].name) != 0)
        program++;
    if (program == COUNT_OF(programs))
        return false;
    while (*self->rest)
        if (!programs[program].take(self, take_argument(self)))
            return false;
    return self->inputs == 1 && self->outputs == programs[program].outputs;
}

void pipe_read(conversion *run, item *owner, const char *command, const char *place,
               audio_source *source) {
    size_t length = strlen(command);
    length -= length > 0 && command[length - 1] == '|';
    const int *of_segment = source->channels;
    int count = source->channel_count;
    source->channels = NULL;
    command_line self = {run, source, .rest = line_trim(arena_text(&run->arena, command, length))};
    if (!understand(&self)) {
        item_reject(
            run, owner,
            "%scommands are never run, and this is not a plain call of sox, ffmpeg, flac or "
            "sph2pipe: %.200s Write its audio to a file, and list that",
            place, command);
        return;
    }
    /* A segment counts the channels that the command leaves. */
    bool leaves_one = source->channels || self.channels == 1;
    if (of_segment && leaves_one && (count > 1 || *of_segment != 0))
        item_reject(run, owner, "%sits command leaves one channel, and it asks for another", place);
    if (!leaves_one) {
        source->channels = of_segment;
        source->channel_count = count;
    }
    /* What the converter's own options do anyway needs no check. */
    if (run->request.sample_rate == 0)
        source->expected_rate = self.rate;
    if (!source->channels && (self.channels > 1 || run->request.channel != CHANNELS_AVERAGE))
        source->expected_channels = self.channels;
}
