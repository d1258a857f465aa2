#include "convert/formats/clips.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "convert/classes.h"
#include "convert/names.h"

/* Which are also the codes of languages. */
#define SHORT_SPLIT_NAMES "tr tt cv"
#define SPLIT_NAMES                                                                                \
    "train training trainset test testing testset dev devel development devset valid validation "  \
    "val eval evaluation " SHORT_SPLIT_NAMES

static int rank_of_first_word(const char *name, size_t length, const char *words) {
    char word[16];
    size_t size = strcspn(name, "/-_. 0123456789");
    snprintf(word, sizeof word, "%.*s", (int)(size < length ? size : length), name);
    return name_rank(word, words);
}

bool name_is_split(const char *name, size_t length) {
    return rank_of_first_word(name, length, SPLIT_NAMES) >= 0;
}

/* One clip's way down the tree. */
typedef struct {
    item *owner;
    const char *path;
    const char *below; /* what has not been read of it */
} descent;

typedef struct {
    conversion *conversion;
    descent *clips;
    int64_t count;
} level;

static size_t folder_length(const descent *clip) {
    const char *slash = strchr(clip->below, '/');
    return slash ? (size_t)(slash - clip->below) : 0;
}

static bool share_folder(const descent *one, const descent *other) {
    return folder_length(one) > 0 && strncmp(one->below, other->below, folder_length(one) + 1) == 0;
}

static void step_down(const level *self) {
    for (int64_t i = 0; i < self->count; i++)
        self->clips[i].below += folder_length(&self->clips[i]) + 1;
}

/* Goes to the first level where the files part. With --classes, a set may have only one class. */
static void skip_shared_folders(const level *self) {
    while (true) {
        bool is_last = true;
        for (int64_t i = 0; i < self->count; i++) {
            const descent *each = &self->clips[i];
            if (!share_folder(self->clips, each))
                return;
            is_last &= !strchr(each->below + folder_length(each) + 1, '/');
        }
        if (is_last && self->conversion->request.classes)
            return;
        step_down(self);
    }
}

static int64_t count_loose(const level *self) {
    int64_t loose = 0;
    for (int64_t i = 0; i < self->count; i++)
        loose += folder_length(&self->clips[i]) == 0;
    return loose;
}

/* The names that --classes lists. The survey reports a failure to read them. */
static class_list given_classes(conversion *run) {
    class_list given = {.field = "label"};
    collate_error ignored;
    if (run->request.classes)
        (void)!classes_read_given(run, &given, &ignored);
    return given;
}

static bool is_listed(conversion *run, const class_list *given, const descent *clip) {
    return given->names.count > 0 &&
           string_set_find(&given->names,
                           arena_text(&run->arena, clip->below, folder_length(clip))) >= 0;
}

/* "train" may be a vehicle, and "train_horn" and "train_whistle" sounds. So beside other names,
 * splits must be of two kinds, and a good part of the folders. */
static bool are_splits(const level *self) {
    class_list given = given_classes(self->conversion);
    int64_t folders = 0, splits = 0, listed = 0;
    uint32_t kinds = 0;
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (each > self->clips && share_folder(each - 1, each))
            continue;
        int rank = rank_of_first_word(each->below, folder_length(each), SPLIT_NAMES);
        folders++;
        splits += rank >= 0;
        listed += is_listed(self->conversion, &given, each);
        if (rank >= 0 &&
            rank_of_first_word(each->below, folder_length(each), SHORT_SPLIT_NAMES) < 0)
            kinds |= 1U << rank;
    }
    string_set_free(&given.names);
    return splits > 1 && listed < folders &&
           (splits == folders || (__builtin_popcount(kinds) > 1 && 3 * splits >= folders));
}

static void add_folder_names(const level *self, const char *name, bool may_be_ids) {
    conversion *run = self->conversion;
    for (int64_t i = 0; i < self->count; i++)
        may_be_ids &= strspn(self->clips[i].below, "0123456789") == folder_length(&self->clips[i]);
    const char *folder = NULL;
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (!folder || !share_folder(each - 1, each))
            folder = arena_text(&run->arena, each->below, folder_length(each));
        item_add_field(run, each->owner, name,
                       (field){.dtype = COLLATE_TEXT,
                               .data = folder,
                               .form = may_be_ids ? FORM_CELL : FORM_TYPED,
                               .is_one_name = true});
    }
}

/* Such a folder holds what is no example of a class, such as noise to mix in. Keyword spotting has
 * two classes that are spelled alike. */
static bool is_reserved(const descent *clip) {
    return *clip->below == '_' && strncmp(clip->below, "_silence_/", 10) != 0 &&
           strncmp(clip->below, "_unknown_/", 10) != 0;
}

static void filter_reserved_folders(const level *self) {
    conversion *run = self->conversion;
    int64_t reserved = 0;
    for (int64_t i = 0; i < self->count; i++)
        reserved += is_reserved(&self->clips[i]);
    if (reserved == 0 || 2 * reserved > self->count)
        return;
    class_list given = given_classes(run);
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (is_reserved(each) && !is_listed(run, &given, each))
            item_filter(each->owner,
                        "a folder whose name starts with _ is no class, unless --classes lists it");
    }
    string_set_free(&given.names);
}

static void read_folder_names(const level *self, bool has_text) {
    conversion *run = self->conversion;
    skip_shared_folders(self);
    const descent *first = self->clips;
    int parent = (int)(first->below - first->path);
    if (count_loose(self) == 0 && are_splits(self)) {
        note(run,
             "the folders in %.*s are splits, not classes. They all go into this dataset, with "
             "their names in \"split\". For one alone, give it as the input",
             parent, first->path);
        add_folder_names(self, "split", false);
        step_down(self);
        skip_shared_folders(self);
        parent = (int)(first->below - first->path);
    }
    int64_t loose = count_loose(self);
    if (run->request.labels || loose == self->count || item_find(first->owner, "speaker"))
        return;
    if (loose > 0) {
        note(run,
             "%.*s has %" PRId64 " audio files beside its subfolders, so these are not taken "
             "as classes, and the records have no label",
             parent, first->path, loose);
    } else {
        if (!has_text)
            filter_reserved_folders(self);
        add_folder_names(self, "label", true);
    }
}

const char *clips_find_list(const buffer *rest) {
    const file_entry *files = BUFFER_ITEMS(*rest, file_entry);
    for (int64_t i = 0; i < BUFFER_COUNT(*rest, file_entry); i++)
        if (name_has_extension(files[i].path, "csv tsv jsonl stm"))
            return files[i].path;
    return NULL;
}

void clips_tell_of_rest(conversion *run, const buffer *rest) {
    int64_t count = BUFFER_COUNT(*rest, file_entry);
    if (count > 0)
        note(run, "passed over %" PRId64 " file%s of another kind, such as %s", count,
             count == 1 ? "" : "s", BUFFER_ITEMS(*rest, file_entry)->path);
    const char *list = clips_find_list(rest);
    if (list)
        note(run, "%s is not read. If it lists the audio, give it as the input", list);
}

collate_status clips_describe(conversion *run, clip_tree *tree, collate_error *error) {
    bool has_text;
    TRY(transcripts_read(run, tree, &has_text, error));
    level top = {run, .count = BUFFER_COUNT(tree->audio, file_entry)};
    item_range items = items_from(run, tree->first);
    top.clips = arena_zeros(&run->arena, (size_t)top.count * sizeof *top.clips);
    bool has_folders = false;
    for (int64_t i = 0; i < top.count; i++) {
        const char *path = BUFFER_ITEMS(tree->audio, file_entry)[i].path;
        top.clips[i] = (descent){items.at[i], path, path + tree->prefix};
        has_folders |= folder_length(&top.clips[i]) > 0;
    }
    if (!tree->is_part)
        read_folder_names(&top, has_text);
    else if (has_folders && !has_text && !run->request.labels)
        note(run, "the folders in one of several tar files are not taken as classes. For that, "
                  "unpack them");
    if (!has_text)
        TRY(descriptions_read(run, tree, error));
    clips_tell_of_rest(run, &tree->rest);
    return COLLATE_OK;
}

void clip_tree_drop(clip_tree *tree, const bool *taken) {
    file_entry *files = BUFFER_ITEMS(tree->rest, file_entry);
    int64_t kept = 0;
    for (int64_t i = 0; i < BUFFER_COUNT(tree->rest, file_entry); i++)
        if (!taken[i])
            files[kept++] = files[i];
    tree->rest.size = kept * (int64_t)sizeof *files;
}

void clip_tree_free(clip_tree *tree) {
    buffer_free(&tree->audio);
    buffer_free(&tree->rest);
}
