/* Kaldi's scp files and data folders. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "convert/finder.h"
#include "convert/formats/kaldi_matrix.h"
#include "convert/formats/pipes.h"
#include "convert/input.h"
#include "convert/keyed_list.h"
#include "convert/names.h"

static bool is_command(const char *value) {
    return *value && value[strlen(value) - 1] == '|';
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
    if (is_command(value)) {
        const char *place = into->file == list
                                ? ""
                                : arena_format(&run->arena, "%s: line %" PRId64 ": ", list, line);
        pipe_read(run, into, value, place, &source);
    }
    item_add_audio(run, into, source);
}

static bool names_audio(conversion *run, const char *value) {
    return is_command(value) || name_is_audio_file(unquote(run, value));
}

static bool holds_audio(conversion *run, const char *list, const char *value) {
    return names_audio(run, value) ||
           finder_points_at_audio(
               run, (listed_path){unquote(run, value), list, .current_goes_first = true});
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
            kind = holds_audio(run, path, value) ? AUDIO : MATRICES;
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
    if (*line)
        audio_source_take_channel(run, &source, (int)channel);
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
    TRY(finder_resolve(run, items_from(run, first), error));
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
    int64_t first = items_count(run);
    read_entries(run, path, text);
    return finder_resolve(run, items_from(run, first), error);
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
