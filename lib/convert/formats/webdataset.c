/* Tar files. In WebDataset's, members whose names agree up to the first dot are one record. One in
 * which no audio file has such company is a packed folder. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "convert/audio.h"
#include "convert/formats/clips.h"
#include "convert/formats/json_fields.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/pickle/fields.h"
#include "convert/roles.h"
#include "convert/text_file.h"

#define LABEL_EXTENSIONS "cls cls2 class label index inx"
#define TEXT_EXTENSIONS "txt text transcript"

/* Other than what audio_fields names. */
static bool item_has_audio(const conversion *run, const item *self) {
    const field *each = self->fields;
    while (each && (!each->is_audio || roles_name_audio(run, each->name)))
        each = each->next;
    return each != NULL;
}

static bool is_audio_member(const file_entry *member) {
    return name_is_audio_file(member->path) || audio_has_signature(member->bytes);
}

static audio_source audio_of(conversion *run, item *owner, const file_entry *member) {
    audio_source source = {0};
    audio_source_set_file(run, owner, &source, member);
    return source;
}

static char *decode_text(conversion *run, item *into, const file_entry *member) {
    return transcript_decode(run, into, member->path, member->bytes);
}

/* `suffix` is what follows the key: "flac", or "mel.npy" for a field that has a name. */
static void add_member(conversion *run, item *into, const file_entry *member, const char *suffix) {
    const char *extension = name_extension(member->path);
    const char *name = extension > suffix
                           ? arena_text(&run->arena, suffix, (size_t)(extension - 1 - suffix))
                           : NULL;
    bool is_audio = is_audio_member(member);
    if (!member_check(run, into, member))
        return;
    if (is_audio && name && roles_name_audio(run, name))
        item_add_field(run, into, name, field_of_audio(run, audio_of(run, into, member)));
    else if (name_is_video_file(member->path) && item_has_audio(run, into))
        item_leave_out(run, into, suffix, "a video beside the audio");
    else if (is_audio && item_has_audio(run, into))
        item_reject(run, into,
                    "the key is repeated: %s is its second audio file. A key ends at the first "
                    "dot, and --audio-fields=NAME reads KEY.NAME.wav",
                    member->path);
    else if (is_audio)
        item_add_audio(run, into, audio_of(run, into, member));
    else if (name_is_in(extension, "json jsn"))
        item_add_json_file(run, into, member->path, decode_text(run, into, member), suffix);
    else if (name_is_in(extension, TEXT_EXTENSIONS))
        item_add_text(run, into, name ? name : "text", decode_text(run, into, member));
    else if (name_is_in(extension, LABEL_EXTENSIONS))
        item_add_cell(run, into, name ? name : "label", decode_text(run, into, member));
    else if (SPAN_STARTS_WITH(member->bytes, NPY_SIGNATURE))
        item_add_npy(run, into, name, member->bytes);
    else
        item_leave_out(run, into, suffix, "a kind of file that is not read");
}

typedef struct {
    conversion *conversion;
    const container *tar;
    const file_entry *members;
    int64_t count;
    string_set stems; /* of audio files, where those have dots that are part of the key */
} shard;

static const char *name_in(const shard *self, const file_entry *member) {
    return member->path + strlen(self->tar->path) + 1;
}

/* The longest of the stems that the name starts with, else what is before its first dot. NULL if it
 * has no dot. */
static char *key_of(const shard *self, arena *memory, const file_entry *member) {
    const char *name = name_in(self, member);
    char *key = arena_text(memory, name, strlen(name)), *first = strchr(name_of_file(key), '.');
    if (first && strlen(first) > NAME_MAX)
        *first = '\0';
    for (char *dot = NULL; first && *first && dot != first;) {
        *(dot = strrchr(key, '.')) = '\0';
        if (string_set_find(&self->stems, key) >= 0)
            break;
    }
    return first ? key : NULL;
}

/* In "a.mic.wav" the middle names a field, and comes again with each key. In "a_0.5.wav" it is part
 * of the key. */
static void find_dotted_keys(shard *self, arena *scratch) {
    string_set middles = {0}, starts = {0};
    bool are_names = true;
    for (const file_entry *each = self->members; each < self->members + self->count; each++) {
        const char *name = name_in(self, each);
        const char *stem = arena_text(scratch, name, name_stem_length(name));
        const char *dot = strchr(name_of_file(stem), '.');
        if (!dot || !is_audio_member(each) || roles_name_audio(self->conversion, dot + 1))
            continue;
        are_names &= isalpha((unsigned char)dot[1]) != 0;
        must_have_memory(string_set_add(&self->stems, stem, NULL, NULL));
        must_have_memory(string_set_add(&middles, dot + 1, NULL, NULL));
        must_have_memory(
            string_set_add(&starts, arena_text(scratch, stem, (size_t)(dot - stem)), NULL, NULL));
    }
    bool is_dotted = !are_names || (starts.count > 1 && 2 * middles.count > self->stems.count);
    for (int64_t i = 0; i < self->count && is_dotted; i++) { /* as "a.txt" would show */
        const char *key = key_of(self, scratch, &self->members[i]);
        is_dotted = !key || is_audio_member(&self->members[i]) || string_set_find(&starts, key) < 0;
    }
    if (!is_dotted) {
        string_set_free(&self->stems);
        self->stems = (string_set){0};
    }
    string_set_free(&middles);
    string_set_free(&starts);
}

static bool is_packed_folder(const shard *self, arena *scratch) {
    string_set keys = {0};
    bool is_shared = false;
    for (int is_audio = 1; is_audio >= 0; is_audio--) {
        for (int64_t i = 0; i < self->count && !is_shared; i++) {
            const char *key = key_of(self, scratch, &self->members[i]);
            if (!key || is_audio_member(&self->members[i]) != is_audio)
                continue;
            const char *suffix = name_in(self, &self->members[i]) + strlen(key) + 1;
            is_shared = string_set_find(&keys, key) >= 0 || (is_audio && strchr(suffix, '.'));
            if (is_audio)
                must_have_memory(string_set_add(&keys, key, NULL, NULL));
        }
    }
    bool has_audio = keys.count > 0;
    string_set_free(&keys);
    return has_audio && !is_shared;
}

static bool is_only_input(const conversion *run, const char *path) {
    return !run->call || (run->call->input_count == 1 && strcmp(run->call->inputs[0], path) == 0);
}

static collate_status add_clip(const shard *self, clip_tree *tree, const file_entry *member,
                               collate_error *error) {
    conversion *run = self->conversion;
    if (name_is_in(name_of_file(member->path), METADATA_NAMES " wav.scp"))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it holds the manifest %s. Unpack it first, or take that out and give it as "
                    "the input, with --root for the tar file",
                    name_in(self, member));
    const char *key = is_audio_member(member) ? key_of(self, &run->arena, member) : NULL;
    if (key) {
        item *added = item_add(run, self->tar->path, 0);
        added->key = key;
        added->from_manifest = true;
        item_add_audio(run, added, audio_of(run, added, member));
    }
    return buffer_append(key ? &tree->audio : &tree->rest, member, sizeof *member, error);
}

static collate_status read_as_folder(const shard *self, collate_error *error) {
    conversion *run = self->conversion;
    clip_tree tree = {.prefix = strlen(self->tar->path) + 1,
                      .first = items_count(run),
                      .is_part = !is_only_input(run, self->tar->path)};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; status == COLLATE_OK && i < self->count; i++)
        status = add_clip(self, &tree, &self->members[i], error);
    if (status == COLLATE_OK)
        status = clips_describe(run, &tree, error);
    clip_tree_free(&tree);
    return status;
}

/* A video gives way to audio, and JSON to any member of the same name, so they come later. */
enum { PLAIN_ROUND, VIDEO_ROUND, JSON_ROUND, ROUNDS };

static int round_of(const char *name) {
    if (name_is_in(name_extension(name), "json jsn"))
        return JSON_ROUND;
    return name_is_video_file(name) ? VIDEO_ROUND : PLAIN_ROUND;
}

static void read_as_records(const shard *self) {
    conversion *run = self->conversion;
    string_set keys = {0};
    int64_t first = items_count(run);
    for (int64_t i = 0; i < ROUNDS * self->count; i++) {
        const file_entry *member = &self->members[i % self->count];
        const char *name = name_in(self, member);
        bool is_its_turn = round_of(name) == i / self->count;
        if (i >= self->count && !is_its_turn)
            continue;
        const char *key = key_of(self, &run->arena, member);
        if (!key) {
            note(run, "%s: %s has no extension, and is passed over", self->tar->path, name);
            continue;
        }
        int64_t number;
        must_have_memory(string_set_add(&keys, key, &number, NULL));
        if (first + number == items_count(run))
            item_add(run, self->tar->path, 0)->key = key;
        item *record = items_from(run, first).at[number];
        record->from_manifest = true;
        if (is_its_turn)
            add_member(run, record, member, name + strlen(key) + 1);
    }
    string_set_free(&keys);
    transcripts_drop_times(run, items_from(run, first));
}

collate_status tar_read(conversion *run, const char *path, span bytes, collate_error *error) {
    buffer members = {0};
    arena scratch = {0};
    shard self = {run, .tar = container_of(run, path, bytes)};
    collate_status status = container_list(run, self.tar, &members, error);
    self.members = BUFFER_ITEMS(members, file_entry);
    self.count = BUFFER_COUNT(members, file_entry);
    if (status == COLLATE_OK && self.count > 0) {
        find_dotted_keys(&self, &scratch);
        if (is_packed_folder(&self, &scratch))
            status = read_as_folder(&self, error);
        else
            read_as_records(&self);
    }
    string_set_free(&self.stems);
    arena_free(&scratch);
    buffer_free(&members);
    return status;
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    bool is_tar = span_has(bytes, 257, "ustar\0", 6) || span_has(bytes, 257, "ustar  \0", 8);
    return is_tar ? tar_read(run, path, bytes, error) : COLLATE_END;
}

const input_format tar_format = {.read_bytes = read_bytes};
