/* The transcripts of a tree of clips: a text file for each, or lists of keys and transcripts. A
 * line of a list counts as a text file beside the list, so that both are found in the same way. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "convert/audio.h"
#include "convert/formats/clips.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define TEXT_EXTENSIONS "txt lab"
/* Of a list whose keys start with the speaker, as LibriSpeech's do. */
#define SPEAKER_LIST_SUFFIX ".trans.txt"

enum { PEEKED_BYTES = 4096, PEEKED_LINES = 20, PEEKED_FILES = 8 };

typedef struct {
    conversion *conversion;
    clip_tree *tree;
    path_index clips;
    buffer texts;   /* file_entry: under the name of its clip, with ".txt" */
    buffer origins; /* origin, for each of those */
    bool has_speakers;
} gathering;

typedef struct {
    const file_entry *file;
    int64_t line; /* 0 if the whole file is the transcript */
    const char *text;
} origin;

char *transcript_decode(conversion *run, item *owner, const char *path, span bytes) {
    char *text;
    collate_error error;
    if (text_decode(run, &run->arena, bytes, &text, &error) != COLLATE_OK) {
        item_reject(run, owner, "%s: %s", path, error.message);
        return arena_text(&run->arena, "", 0);
    }
    text += strspn(text, BLANKS "\n");
    for (size_t end = strlen(text); end > 0 && strchr(BLANKS "\n", text[end - 1]);)
        text[--end] = '\0';
    return line_trim(text);
}

static collate_status bytes_of(conversion *run, const file_entry *file, span *bytes,
                               collate_error *error) {
    *bytes = file->bytes.data ? file->bytes : (span){"", 0};
    collate_status status = file->container ? COLLATE_OK : files_map(run, file->path, bytes, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", file->path);
    return status;
}

/* The file's start, as far as it fits, with line feeds. */
static void peek(const file_entry *file, char start[static PEEKED_BYTES + 1]) {
    memset(start, 0, PEEKED_BYTES + 1);
    if (!file->container)
        files_peek(file->path, start, PEEKED_BYTES);
    else if (file->bytes.data)
        memcpy(start, file->bytes.data, (size_t)size_min(file->bytes.size, PEEKED_BYTES));
    for (char *end = start; (end = strchr(end, '\r'));)
        *end = '\n';
}

static bool ends_with(span text, const char *suffix) {
    int64_t size = (int64_t)strlen(suffix);
    return text.size >= size && span_has(text, text.size - size, suffix, size);
}

/* ---- Which clip a name stands for ---- */

/* NAME_mic1 and NAME_mic2 can share the transcript NAME. */
static span without_microphone(span stem) {
    span rest = stem;
    while (rest.size > 0 && isdigit((unsigned char)rest.data[rest.size - 1]))
        rest.size--;
    return ends_with(rest, "_mic") ? (span){rest.data, rest.size - 4} : stem;
}

static span stem_of_key(const char *key) {
    return (span){key, (int64_t)(name_is_audio_file(key) ? name_stem_length(key) : strlen(key))};
}

static bool is_of_a_clip(gathering *self, span stem) {
    const char *slash = memrchr(stem.data, '/', (size_t)stem.size);
    span name = slash ? (span){slash + 1, stem.data + stem.size - slash - 1} : stem;
    return path_index_find(&self->clips, name, WITHOUT_EXTENSION).first != NULL;
}

static void add_text(gathering *self, const char *folder, span stem, origin from) {
    file_entry named = {.path = arena_format(&self->conversion->arena, "%s%.*s.txt", folder,
                                             (int)stem.size, stem.data),
                        .container = from.file->container};
    BUFFER_PUSH(&self->texts, file_entry, named);
    BUFFER_PUSH(&self->origins, origin, from);
}

/* ---- A file for each clip ---- */

/* NAME.txt, NAME.wav.txt, or of LibriTTS's two versions NAME.normalized.txt. */
static bool take_single(gathering *self, const file_entry *file, arena *scratch) {
    if (!name_is_in(name_extension(file->path), TEXT_EXTENSIONS))
        return false;
    const char *stem = arena_text(scratch, file->path, name_stem_length(file->path));
    span own = span_of(stem);
    if (!is_of_a_clip(self, own) &&
        (name_is_audio_file(stem) || name_is_in(name_extension(stem), "normalized")))
        own.size = (int64_t)name_stem_length(stem);
    if (!is_of_a_clip(self, own))
        return false;
    add_text(self, "", own, (origin){.file = file});
    return true;
}

static bool starts_with_two_numbers(const char *line) {
    size_t first = strspn(line, "0123456789."), gap = strspn(line + first, BLANKS ",");
    return first > 0 && gap > 0 && isdigit((unsigned char)line[first + gap]);
}

/* Events with their times, alignments or boxes. One row without tabs may be spoken numbers. */
static bool is_table(const file_entry *file) {
    char start[PEEKED_BYTES + 1];
    peek(file, start);
    line_reader lines = {.rest = start};
    int all = 0, rows = 0, tabbed = 0;
    for (const char *line; (line = lines_next(&lines)); all++) {
        rows += starts_with_two_numbers(line);
        tabbed += strchr(line, '\t') != NULL;
    }
    return (rows > 0 && 2 * tabbed > all) || (rows > 1 && 2 * rows > all);
}

static bool are_tables(const gathering *self) {
    int64_t count = BUFFER_COUNT(self->origins, origin), peeked = 0, tables = 0;
    for (int64_t i = 0; i < count; i += size_ceil_div(count, PEEKED_FILES), peeked++)
        tables += is_table(BUFFER_ITEMS(self->origins, origin)[i].file);
    return 2 * tables > peeked;
}

/* ---- Lists of keys ---- */

/* Cuts the key off. What ends it is a tab or a bar if there is one, since a key may have spaces. */
static char *take_key(gathering *self, char **line) {
    char *key = *line;
    size_t size = strcspn(key, "\t|");
    char mark = key[size];
    key[size] = '\0';
    bool is_key = mark && is_of_a_clip(self, stem_of_key(key));
    key[size] = mark;
    if (!is_key)
        size = strcspn(key, BLANKS "|:");
    *line = line_trim(key + size + (key[size] != '\0'));
    key[size] = '\0';
    return key;
}

static bool is_named_for_transcripts(const char *path) {
    const char *name = name_of_file(path);
    return strcasestr(name, "trans") || strcasestr(name, "prompt") ||
           strcasestr(name, "sentence") || name_is_in(name, "text text.txt");
}

/* Several words, or a script that has no spaces. Not an id, a class or a row of numbers. */
static bool is_like_sentence(const char *value) {
    int words = 0, wide_bytes = 0;
    for (const char *at = value; *at; at++) {
        wide_bytes += (unsigned char)*at >= 0x80;
        words += (at == value || at[-1] == ' ') && (isalpha((unsigned char)*at) || *at & 0x80);
    }
    return (words > 2 || wide_bytes > 12) && !strchr(value, '/');
}

typedef enum { NO_LIST, OTHER_LIST, LIKELY_LIST, NAMED_LIST } list_kind;

/* Goes by the file's start, which may end within a character. Keys are the same in most encodings.
 */
static list_kind kind_of_list(gathering *self, const file_entry *file) {
    const request *asked = &self->conversion->request;
    const char *given[] = {asked->labels, asked->weights, asked->tokens, asked->classes};
    if (!name_has_extension(file->path, "txt tsv trans text lst list") &&
        *name_extension(file->path))
        return NO_LIST;
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (given[i] && paths_are_one_file(given[i], file->path))
            return NO_LIST;
    if (ends_with(span_of(file->path), SPEAKER_LIST_SUFFIX))
        return NAMED_LIST;
    char start[PEEKED_BYTES + 1];
    peek(file, start);
    span head = span_of(start);
    bool is_named = is_named_for_transcripts(file->path);
    if (is_named && (SPAN_STARTS_WITH(head, "\xff\xfe") || SPAN_STARTS_WITH(head, "\xfe\xff")))
        return NAMED_LIST;
    line_reader lines = {.rest = start + (SPAN_STARTS_WITH(head, "\xef\xbb\xbf") ? 3 : 0)};
    int keyed = 0, sentences = 0, wide = 0, filled = 0;
    for (char *line; filled < PEEKED_LINES && (line = lines_next(&lines));) {
        keyed += is_of_a_clip(self, stem_of_key(take_key(self, &line))) && *line;
        filled += *line != '\0';
        wide += strpbrk(line, "\t|") != NULL;
        sentences += is_like_sentence(line);
    }
    /* A list for the whole corpus may start with the keys of another split. */
    if (is_named && filled > 0 && 2 * wide < filled)
        return NAMED_LIST;
    if (keyed == 0)
        return NO_LIST;
    return 2 * wide < filled && 2 * sentences > filled ? LIKELY_LIST : OTHER_LIST;
}

static collate_status take_list(gathering *self, const file_entry *file, bool *is_taken,
                                collate_error *error) {
    conversion *run = self->conversion;
    span bytes;
    line_reader lines = {0};
    TRY(bytes_of(run, file, &bytes, error));
    if (text_decode(run, &run->arena, bytes, &lines.rest, error) != COLLATE_OK) {
        error_prefix(error, "%s", file->path);
        return error->status;
    }
    const char *folder = path_beside(&run->arena, file->path, ""), *stray = NULL;
    int64_t strays = 0, before = self->texts.size;
    for (char *line; (line = lines_next(&lines));) {
        const char *key = take_key(self, &line);
        if (is_of_a_clip(self, stem_of_key(key)))
            add_text(self, folder, stem_of_key(key), (origin){file, lines.number, line});
        else if (strays++ == 0)
            stray = key;
    }
    bool has_speakers = ends_with(span_of(file->path), SPEAKER_LIST_SUFFIX);
    self->has_speakers |= has_speakers;
    *is_taken = has_speakers || self->texts.size > before;
    if (*is_taken && strays > 0)
        note(run, "%s: no record goes with %" PRId64 " of its keys, such as \"%s\"", file->path,
             strays, stray);
    return COLLATE_OK;
}

/* ---- Gathering ---- */

/* Lists count if no clip has a file of its own, and those that only look right if none is named so.
 */
static collate_status gather(gathering *self, const file_entry *files, int64_t count, bool *taken,
                             collate_error *error) {
    conversion *run = self->conversion;
    for (int64_t i = 0; i < count; i++) {
        arena scratch = {0};
        taken[i] = take_single(self, &files[i], &scratch);
        arena_free(&scratch);
    }
    if (are_tables(self)) {
        note(run, "the clips' text files, such as %s, hold rows of numbers, and are no transcripts",
             BUFFER_ITEMS(self->origins, origin)->file->path);
        self->texts.size = self->origins.size = 0;
        memset(taken, 0, (size_t)count);
    }
    if (2 * BUFFER_COUNT(self->texts, file_entry) > self->clips.count)
        return COLLATE_OK;
    int64_t singles = self->texts.size;
    uint8_t *kinds = arena_zeros(&run->arena, (size_t)count + 1);
    for (int64_t i = 0; i < count; i++) {
        kinds[i] = (uint8_t)(taken[i] ? NO_LIST : kind_of_list(self, &files[i]));
        TRY(conversion_poll(run, error));
    }
    for (int kind = NAMED_LIST; kind > NO_LIST && self->texts.size == singles; kind--) {
        for (int64_t i = 0; i < count; i++) {
            if (kinds[i] == kind && kind == OTHER_LIST)
                note(run,
                     "%s has lines for the clips, and is not read. Give it as --labels, or as the "
                     "input with --columns",
                     files[i].path);
            else if (kinds[i] == kind)
                TRY(take_list(self, &files[i], &taken[i], error));
        }
    }
    return COLLATE_OK;
}

/* ---- Matching ---- */

static int depth_of_path(const char *path) {
    int depth = 1;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

static bool are_one_clip(path_matches clips) {
    return !clips.second || strcmp(clips.first->path, clips.second->path) == 0;
}

/* The text beside the clip, or else the one whose path ends like the clip's and no other clip's.
 * `*is_shared` tells of a text that could be another clip's. */
static path_matches match(gathering *self, path_index *texts, const char *clip, bool *is_shared) {
    int depth = depth_of_path(clip);
    path_matches found =
        path_index_find(texts, path_ending(clip, depth, WITHOUT_EXTENSION), WITHOUT_EXTENSION);
    *is_shared = false;
    if (found.first)
        return found;
    for (int i = 1; i < depth && i <= MOST_NESTING; i++) {
        span ending = path_ending(clip, i, WITHOUT_EXTENSION);
        path_matches closer = path_index_find(texts, ending, WITHOUT_EXTENSION);
        if (!closer.first)
            break;
        found = closer;
        *is_shared = !are_one_clip(path_index_find(&self->clips, ending, WITHOUT_EXTENSION));
        if (!found.second && !*is_shared)
            break;
    }
    return found;
}

static origin *origin_of(const gathering *self, const path_index *texts, const file_entry *text) {
    return &BUFFER_ITEMS(self->origins, origin)[text - texts->files];
}

static const char *place_of(conversion *run, const origin *from) {
    return from->line
               ? arena_format(&run->arena, "line %" PRId64 " of %s", from->line, from->file->path)
               : from->file->path;
}

static const char *text_of(conversion *run, item *owner, const origin *from) {
    span bytes;
    collate_error error;
    if (from->text)
        return from->text;
    if (from->file->container && !member_check(run, owner, from->file))
        return "";
    if (bytes_of(run, from->file, &bytes, &error) == COLLATE_OK)
        return transcript_decode(run, owner, from->file->path, bytes);
    item_reject(run, owner, "%s", error.message);
    return "";
}

static void give_transcript(gathering *self, path_index *texts, item *owner, const char *clip) {
    conversion *run = self->conversion;
    bool is_shared;
    path_matches found = match(self, texts, clip, &is_shared);
    if (!found.first) {
        item_reject(run, owner, "its transcript is missing, and other clips have one");
        return;
    }
    const origin *from = origin_of(self, texts, found.first);
    const char *text = text_of(run, owner, from);
    const origin *other = found.second ? origin_of(self, texts, found.second) : NULL;
    if (other && (is_shared || strcmp(text, text_of(run, owner, other)) != 0))
        item_reject(run, owner, "its transcript could be %s or %s", place_of(run, from),
                    place_of(run, other));
    else if (is_shared)
        item_reject(run, owner,
                    "its transcript is missing, unless it is %s, which could also be that of "
                    "another clip of this name",
                    place_of(run, from));
    item_add_text(run, owner, "text", text);
}

/* A few text files with clips' names do not make all the other clips bad. */
static bool cover_half(const gathering *self, path_index *texts) {
    int64_t covered = 0;
    for (int64_t i = 0; i < self->clips.count && texts->count > 0; i++) {
        span stem = path_ending(self->clips.files[i].path, 1, WITHOUT_EXTENSION);
        covered += path_index_find(texts, stem, WITHOUT_EXTENSION).first != NULL;
    }
    return 2 * covered >= self->clips.count;
}

static collate_status give_transcripts(gathering *self, path_index *texts, collate_error *error) {
    conversion *run = self->conversion;
    item_range items = items_from(run, self->tree->first);
    for (int64_t i = 0; i < self->clips.count; i++) {
        const char *clip = self->clips.files[i].path, *name = name_of_file(clip);
        give_transcript(self, texts, items.at[i], clip);
        if (self->has_speakers)
            item_add_text(run, items.at[i], "speaker",
                          arena_text(&run->arena, name, strcspn(name, "-.")));
        TRY(conversion_poll(run, error));
    }
    transcripts_drop_times(run, items);
    return COLLATE_OK;
}

/* Under a name that allows gaps. */
static collate_status give_partial_texts(gathering *self, path_index *texts, collate_error *error) {
    conversion *run = self->conversion;
    item_range items = items_from(run, self->tree->first);
    for (int64_t i = 0; i < self->clips.count; i++) {
        bool is_shared;
        path_matches found = match(self, texts, self->clips.files[i].path, &is_shared);
        if (!found.first || found.second || is_shared)
            continue;
        item_add_text(run, items.at[i], "partial_text",
                      text_of(run, items.at[i], origin_of(self, texts, found.first)));
        note(run, "under half of the clips have a transcript, so it is the field \"partial_text\"");
        TRY(conversion_poll(run, error));
    }
    return COLLATE_OK;
}

/* Under the names that their transcripts go by, so that two forms of one clip are the same. */
static path_index index_clips(conversion *run, const clip_tree *tree, bool joins_microphones) {
    path_index clips = path_index_of(&run->arena, &tree->audio);
    for (int64_t i = 0; i < clips.count; i++) {
        file_entry *clip = (file_entry *)&clips.files[i];
        span stem = {clip->path, (int64_t)name_stem_length(clip->path)};
        if (joins_microphones)
            stem = without_microphone(stem);
        clip->path = arena_format(&run->arena, "%.*s.txt", (int)stem.size, stem.data);
    }
    return clips;
}

static bool is_other_than_audio(const char *path) {
    return !name_is_audio_file(path);
}

/* Those of the tree come first. */
static collate_status list_candidates(conversion *run, const clip_tree *tree, buffer *files,
                                      collate_error *error) {
    const char *root = run->request.root;
    if (root && !path_is_folder(root))
        return REFUSE(error, "--root: %s is not a folder", root);
    TRY(buffer_append(files, tree->rest.data, tree->rest.size, error));
    return root ? files_list(run, root, is_other_than_audio, files, error) : COLLATE_OK;
}

collate_status transcripts_read(conversion *run, clip_tree *tree, bool *has_any,
                                collate_error *error) {
    *has_any = false;
    if (tree->rest.size == 0 && !run->request.root)
        return COLLATE_OK;
    gathering self = {run, tree, .clips = index_clips(run, tree, false)};
    buffer files = {0};
    collate_status status = list_candidates(run, tree, &files, error);
    int64_t count = BUFFER_COUNT(files, file_entry);
    bool *taken = arena_zeros(&run->arena, (size_t)count + 1);
    if (status == COLLATE_OK)
        status = gather(&self, BUFFER_ITEMS(files, file_entry), count, taken, error);
    const char *first = BUFFER_ITEMS(tree->audio, file_entry)->path;
    span stem = {first, (int64_t)name_stem_length(first)};
    if (status == COLLATE_OK && self.texts.size == 0 && without_microphone(stem).size < stem.size) {
        self.clips = index_clips(run, tree, true);
        status = gather(&self, BUFFER_ITEMS(files, file_entry), count, taken, error);
    }
    path_index texts = path_index_of(&run->arena, &self.texts);
    *has_any = self.has_speakers || cover_half(&self, &texts);
    if (status == COLLATE_OK && texts.count + self.has_speakers > 0) {
        status = (*has_any ? give_transcripts : give_partial_texts)(&self, &texts, error);
        clip_tree_drop(tree, taken);
    }
    buffer_free(&files);
    buffer_free(&self.texts);
    buffer_free(&self.origins);
    return status;
}

/* ---- Times before a transcript ---- */

/* The text after "FIRST LAST ", or NULL. */
static const char *skip_times(const item *clip, int64_t *last) {
    const field *own = item_find(clip, "text");
    if (!own || own->dtype != COLLATE_TEXT || own->load)
        return NULL;
    const char *text = own->data;
    for (int i = 0; i < 2; i++) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 0 || text[digits] != ' ')
            return NULL;
        *last = strtoll(text, NULL, 10);
        text += digits + 1;
    }
    return text;
}

void transcripts_drop_times(conversion *run, item_range clips) {
    enum { CHECKED_CLIPS = 8 };
    int checked = 0, fitting = 0;
    int64_t last;
    for (int64_t i = 0; i < clips.count; i++)
        if (!clips.at[i]->problem && !skip_times(clips.at[i], &last))
            return;
    for (int64_t i = 0; i < clips.count && checked < CHECKED_CLIPS; i++) {
        const field *each = clips.at[i]->fields;
        while (each && !audio_source_of(each))
            each = each->next;
        int rate, channels;
        int64_t frames;
        collate_error ignored;
        if (!each || !skip_times(clips.at[i], &last) ||
            audio_measure(run, audio_source_of(each), &rate, &channels, &frames, &ignored) !=
                COLLATE_OK)
            continue;
        checked++;
        fitting += last >= frames - frames / 10 && last <= frames + frames / 10;
    }
    if (2 * fitting <= checked)
        return;
    note(run, "each transcript starts with its clip's first and last sample, which are left out");
    for (int64_t i = 0; i < clips.count; i++)
        if (skip_times(clips.at[i], &last))
            item_find(clips.at[i], "text")->data = skip_times(clips.at[i], &last);
}
