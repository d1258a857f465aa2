#include "convert/formats/clips.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "convert/classes.h"
#include "convert/names.h"

#define SPLIT_NAMES                                                                                \
    "train training trainset test testing testset dev devel development devset valid validation "  \
    "val eval evaluation tr tt cv"

bool name_is_split(const char *name, size_t length) {
    char word[16];
    size_t size = strcspn(name, "/-_. 0123456789");
    snprintf(word, sizeof word, "%.*s", (int)(size < length ? size : length), name);
    return name_is_in(word, SPLIT_NAMES);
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

/* One such name may be a class, as among vehicles. */
static bool has_two_splits(const level *self) {
    const descent *first = NULL;
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (!name_is_split(each->below, folder_length(each)))
            continue;
        if (first && !share_folder(first, each))
            return true;
        first = each;
    }
    return false;
}

static void add_folder_names(const level *self, const char *name, bool may_be_ids) {
    conversion *run = self->conversion;
    for (int64_t i = 0; i < self->count; i++)
        may_be_ids &= strspn(self->clips[i].below, "0123456789") == folder_length(&self->clips[i]);
    const char *folder = NULL;
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (!folder || !share_folder(each - 1, each))
            folder = arena_text(&run->arena, each->below, folder_length(each));
        (may_be_ids ? item_add_cell : item_add_text)(run, each->owner, name, folder);
    }
}

/* Such folders hold what is no example of a class, such as noise to mix in. */
static void filter_reserved_folders(const level *self) {
    conversion *run = self->conversion;
    int64_t reserved = 0;
    for (int64_t i = 0; i < self->count; i++)
        reserved += *self->clips[i].below == '_';
    if (reserved == 0 || 2 * reserved > self->count)
        return;
    class_list given = {.field = "label"};
    collate_error ignored; /* the survey reports it */
    if (run->request.classes)
        (void)!classes_read_given(run, &given, &ignored);
    for (const descent *each = self->clips; each < self->clips + self->count; each++) {
        if (*each->below == '_' &&
            string_set_find(&given.names,
                            arena_text(&run->arena, each->below, folder_length(each))) < 0)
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
    if (count_loose(self) == 0 && has_two_splits(self)) {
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
    } else if (has_text && !run->request.classes) {
        note(run, "the clips have transcripts, so the names of their folders are the field "
                  "\"folder\". With --classes they are the label");
        add_folder_names(self, "folder", false);
    } else {
        filter_reserved_folders(self);
        add_folder_names(self, "label", true);
    }
}

void clips_tell_of_rest(conversion *run, const buffer *rest) {
    const file_entry *files = BUFFER_ITEMS(*rest, file_entry);
    int64_t count = BUFFER_COUNT(*rest, file_entry), table = 0;
    if (count > 0)
        note(run, "passed over %" PRId64 " file%s of another kind, such as %s", count,
             count == 1 ? "" : "s", files->path);
    while (table < count && !name_has_extension(files[table].path, "csv tsv jsonl"))
        table++;
    if (table < count)
        note(run, "%s is not read. If it lists the audio, give it as the input", files[table].path);
}

collate_status clips_describe(conversion *run, clip_tree *tree, collate_error *error) {
    bool has_text;
    TRY(transcripts_read(run, tree, &has_text, error));
    clips_tell_of_rest(run, &tree->rest);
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
    return COLLATE_OK;
}

void clip_tree_free(clip_tree *tree) {
    buffer_free(&tree->audio);
    buffer_free(&tree->rest);
}
