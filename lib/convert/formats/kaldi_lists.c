/* Kaldi's scp files and data folders. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "convert/audio.h"
#include "convert/formats/kaldi_matrix.h"
#include "convert/input.h"
#include "convert/keyed_list.h"
#include "convert/names.h"

static bool is_command(const char *value) {
    return *value && value[strlen(value) - 1] == '|';
}

/* Cuts off a word, or what is between a pair of quotes. */
static char *take_argument(char **line) {
    char *word = *line, *end = *word == '"' || *word == '\'' ? strchr(word + 1, *word) : NULL;
    if (!end)
        return line_take_word(line);
    *end = '\0';
    *line = end + 1 + strspn(end + 1, BLANKS);
    return word + 1;
}

/* Only options that leave the samples as they are. */
static bool take_option(conversion *run, bool is_flac, const char *option, char **rest,
                        audio_source *source) {
    if (is_flac && option[1] == '-')
        return name_is_in(option + 2, "decode stdout silent totally-silent force");
    if (is_flac)
        return option[1] && !option[1 + strspn(option + 1, "cdsf")];
    if (strcmp(option, "-p") == 0)
        return true;
    if (option[1] != 'f' && option[1] != 'c')
        return false;
    const char *value = option[2] ? option + 2 : take_argument(rest);
    if (option[1] == 'f')
        return name_is_in(value, "wav rif");
    source->channels = arena_copy(&run->arena, &(int){*value - '1'}, sizeof(int));
    source->channel_count = 1;
    return name_is_in(value, "1 2");
}

/* Finds the file that a plain call of sph2pipe or flac would decode. */
static bool understand_command(conversion *run, const char *command, audio_source *source) {
    char *rest = line_trim(arena_text(&run->arena, command, strlen(command) - 1));
    if (strpbrk(rest, "|;&<>`$"))
        return false;
    const char *program = name_of_file(take_argument(&rest));
    bool is_flac = strcmp(program, "flac") == 0;
    if (!is_flac && strcmp(program, "sph2pipe") != 0)
        return false;
    int files = 0;
    while (*rest) {
        const char *word = take_argument(&rest);
        if (*word == '-' && !take_option(run, is_flac, word, &rest, source))
            return false;
        if (*word != '-' && files++ == 0)
            source->path.text = word;
    }
    return files == 1;
}

static const char *unquote(conversion *run, const char *value) {
    size_t length = strlen(value);
    bool is_quoted = length > 1 && (*value == '"' || *value == '\'') && value[length - 1] == *value;
    return is_quoted ? arena_text(&run->arena, value + 1, length - 2) : value;
}

/* `source` holds the segment's times, and the entry is `line` of `list`. */
static void add_recording(conversion *run, item *into, const char *list, int64_t line,
                          const char *value, audio_source source) {
    source.path = (listed_path){unquote(run, value), list, .current_goes_first = true};
    if (is_command(value) && !understand_command(run, value, &source)) {
        const char *place = into->file == list
                                ? ""
                                : arena_format(&run->arena, "%s: line %" PRId64 ": ", list, line);
        item_reject(run, into,
                    "%scommands are never run, and this is not a plain call of sph2pipe or flac: "
                    "%.200s Write its audio to a file, and list that",
                    place, value);
    }
    item_add_audio(run, into, source);
}

static bool names_audio(conversion *run, const char *value) {
    return is_command(value) || name_is_audio_file(unquote(run, value));
}

static bool is_scp(conversion *run, const char *path, const char *text) {
    text += strspn(text, BLANKS "\n");
    char *value = line_trim(arena_text(&run->arena, text, strcspn(text, "\n")));
    line_take_word(&value);
    return name_is_in(name_extension(path), "scp") || names_audio(run, value) ||
           (kaldi_is_location(value) && strchr(value, '.'));
}

static void read_entries(conversion *run, const char *path, char *text) {
    enum {
        UNDECIDED,
        AUDIO,
        MATRICES
    } kind = strncmp(name_of_file(path), "wav.", 4) == 0 ? AUDIO : UNDECIDED;
    line_reader lines = {.rest = text};
    for (char *value; (value = lines_next(&lines));) {
        item *added = item_add(run, path, lines.number);
        added->key = line_take_word(&value);
        if (!*value) {
            item_reject(run, added, "expected a key and a file");
            continue;
        }
        if (kind == UNDECIDED)
            kind = names_audio(run, value) ? AUDIO : MATRICES;
        if (kind == AUDIO || is_command(value))
            add_recording(run, added, path, lines.number, value, (audio_source){0});
        else
            item_add_matrix(run, added, unquote(run, value), path);
    }
}

/* "KEY RECORDING START END [CHANNEL]", where an end of -1 is that of the recording. */
static void read_segment(conversion *run, keyed_list *recordings, item *added, char *line) {
    added->key = line_take_word(&line);
    const char *recording = line_take_word(&line);
    audio_source source = {.extent = UNTIL_TIME};
    int64_t channel = 0;
    if (!line_to_number(line_take_word(&line), &source.start) ||
        !line_to_number(line_take_word(&line), &source.until) ||
        (*line && !(text_to_integer(line, &channel) && channel >= 0 && channel < INT32_MAX))) {
        item_reject(run, added, "expected a key, a recording, and a start and an end in seconds");
        return;
    }
    if (*line) {
        source.channels = arena_copy(&run->arena, &(int){(int)channel}, sizeof(int));
        source.channel_count = 1;
    }
    if (source.until == -1) {
        source.extent = UNTIL_END;
        source.until = 0;
    } else if (source.until <= source.start) {
        item_reject(run, added, "the segment does not end after its start");
    }
    const keyed_entry *entry = keyed_list_take(run, recordings, recording, added, "recording");
    if (entry)
        add_recording(run, added, recordings->path, entry->line, entry->value, source);
}

static collate_status read_segments(conversion *run, const char *wav_scp, const char *path,
                                    collate_error *error) {
    line_reader lines = {0};
    TRY(text_file_read(run, path, &lines.rest, error));
    keyed_list recordings = {.path = wav_scp};
    collate_status status = keyed_list_add(run, wav_scp, &recordings, error);
    for (char *line; status == COLLATE_OK && (line = lines_next(&lines));)
        read_segment(run, &recordings, item_add(run, path, lines.number), line);
    keyed_list_close(status == COLLATE_OK ? run : NULL, &recordings);
    return status;
}

static collate_status join_if_there(conversion *run, const char *scp, int64_t first,
                                    const char *file, const char *name, collate_error *error) {
    const char *path = path_beside(&run->arena, scp, file);
    return path_exists(path) ? keyed_list_join(run, path, first, name, FORM_TYPED, error)
                             : COLLATE_OK;
}

static collate_status read_with_neighbours(conversion *run, const char *scp, char *text,
                                           collate_error *error) {
    int64_t first = BUFFER_COUNT(run->items, void *);
    const char *segments = path_beside(&run->arena, scp, "segments");
    if (strcmp(name_of_file(scp), "wav.scp") == 0 && path_exists(segments))
        TRY(read_segments(run, scp, segments, error));
    else
        read_entries(run, scp, text);
    TRY(join_if_there(run, scp, first, "text", "text", error));
    return join_if_there(run, scp, first, "utt2spk", "speaker", error);
}

/* wav.scp stands for its folder, since only `segments` says what its records are. */
static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    if (!is_scp(run, path, text))
        return COLLATE_END;
    if (strcmp(name_of_file(path), "wav.scp") == 0)
        return read_with_neighbours(run, path, text, error);
    read_entries(run, path, text);
    return COLLATE_OK;
}

const input_format scp_format = {.read_text = read_text};

collate_status kaldi_folder_read(conversion *run, const char *folder, collate_error *error) {
    const char *feats = path_inside(&run->arena, folder, "feats.scp");
    const char *wav = path_inside(&run->arena, folder, "wav.scp");
    const char *scp = path_exists(feats) ? feats : wav;
    if (!path_exists(scp))
        return COLLATE_END;
    if (scp == feats && path_exists(wav))
        note(run, "%s is read. For the audio instead, give %s as the input", feats, wav);
    char *text;
    TRY(text_file_read(run, scp, &text, error));
    return read_with_neighbours(run, scp, text, error);
}
