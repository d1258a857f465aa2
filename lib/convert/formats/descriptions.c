/* A JSON file beside each clip of a folder, as an unpacked WebDataset shard has. */
#include "convert/formats/clips.h"
#include "convert/formats/json_fields.h"
#include "convert/names.h"

static const char *path_for(arena *memory, const char *clip) {
    return arena_format(memory, "%.*s.json", (int)name_stem_length(clip), clip);
}

static const char *read_text(conversion *run, item *owner, const char *path) {
    span bytes;
    collate_error error;
    if (files_map(run, path, &bytes, &error) == COLLATE_OK)
        return transcript_decode(run, owner, path, bytes);
    item_reject(run, owner, "%s: %s", path, error.message);
    return "";
}

/* Other JSON, such as a recorder's settings, is of no use that would be worth a bad record. */
static bool has_text_or_label(conversion *run, const char *path) {
    json_error_t ignored;
    json_t *object = json_parse(read_text(run, &(item){.file = path}, path), &ignored);
    bool has_one = json_find_text(object, TRANSCRIPT_NAMES " " LABEL_NAMES);
    json_decref(object);
    return has_one;
}

static const file_entry *find_own(path_index *files, const file_entry *clip) {
    arena scratch = {0};
    const file_entry *found =
        path_index_find(files, span_of(path_for(&scratch, clip->path)), WITH_EXTENSION).first;
    arena_free(&scratch);
    return found;
}

collate_status descriptions_read(conversion *run, clip_tree *tree, collate_error *error) {
    const file_entry *clips = BUFFER_ITEMS(tree->audio, file_entry), *first = NULL;
    int64_t count = BUFFER_COUNT(tree->audio, file_entry), described = 0;
    if (tree->rest.size == 0 || clips->container)
        return COLLATE_OK;
    path_index files = path_index_of(&run->arena, &tree->rest);
    for (int64_t i = 0; i < count; i++) {
        const file_entry *own = find_own(&files, &clips[i]);
        described += own != NULL;
        if (!first)
            first = own;
    }
    if (!first || 2 * described < count || !has_text_or_label(run, first->path))
        return COLLATE_OK;
    bool *taken = arena_zeros(&run->arena, (size_t)files.count);
    for (int64_t i = 0; i < count; i++) {
        item *owner = items_from(run, tree->first).at[i];
        const file_entry *own = find_own(&files, &clips[i]);
        owner->from_manifest = true;
        if (own) {
            item_add_json_file(run, owner, own->path, read_text(run, owner, own->path), "json");
            taken[own - files.files] = true;
        } else {
            item_reject(run, owner, "its JSON file is missing, and other clips have one");
        }
        TRY(conversion_poll(run, error));
    }
    clip_tree_drop(tree, taken);
    return COLLATE_OK;
}
