/* Folders: of audio files, with a manifest, or of other inputs. */
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "convert/audio.h"
#include "convert/formats/clips.h"
#include "convert/input.h"
#include "convert/names.h"

/* Reads a few bytes and maps nothing, since there may be millions. */
static bool starts_like_audio(const char *path, bool *is_empty) {
    char start[16];
    int fd;
    *is_empty = true;
    if (files_open(path, &fd, NULL) != COLLATE_OK)
        return false;
    ssize_t got = read(fd, start, sizeof start);
    close(fd);
    *is_empty = got <= 0;
    return audio_has_signature((span){start, size_max(got, 0)});
}

bool audio_file_recognise(const char *path) {
    bool is_empty;
    return starts_like_audio(path, &is_empty) || (is_empty && name_is_audio_file(path));
}

item *audio_file_read(conversion *run, const char *path, const char *relative) {
    item *added = item_add(run, path, 0);
    audio_source source = {.path = {.text = path}};
    item_add_audio(run, added, source);
    item_name_after_file(run, added, relative, &source);
    return added;
}

/* An audio file reaches this only if it was packed with gzip. */
static collate_status read_packed_audio(conversion *run, const char *path, span bytes,
                                        collate_error *error) {
    (void)error;
    if (!audio_has_signature(bytes))
        return COLLATE_END;
    audio_source source = {.path = {.text = path}, .bytes = bytes};
    item *added = item_add(run, path, 0);
    item_name_after_file(run, added, path, &source);
    item_add_audio(run, added, source);
    return COLLATE_OK;
}

const input_format packed_audio_format = {.read_bytes = read_packed_audio};

static bool has_audio_of(path_index *audio, const char *video) {
    return path_index_find(audio, path_ending(video, 1, WITHOUT_EXTENSION), WITHOUT_EXTENSION)
        .first;
}

/* Audio-visual corpora ship each clip twice. */
static void pass_over_videos(conversion *run, clip_tree *tree) {
    file_entry *files = BUFFER_ITEMS(tree->audio, file_entry);
    int64_t count = BUFFER_COUNT(tree->audio, file_entry), videos = 0, kept = 0;
    for (int64_t i = 0; i < count; i++)
        videos += name_is_video_file(files[i].path);
    if (videos == 0)
        return;
    buffer others = {0};
    for (int64_t i = 0; i < count; i++)
        if (!name_is_video_file(files[i].path))
            BUFFER_PUSH(&others, file_entry, files[i]);
    path_index audio = path_index_of(&run->arena, &others);
    buffer_free(&others);
    for (int64_t i = 0; i < count; i++) {
        if (name_is_video_file(files[i].path) && has_audio_of(&audio, files[i].path))
            BUFFER_PUSH(&tree->rest, file_entry, files[i]);
        else
            files[kept++] = files[i];
    }
    tree->audio.size = kept * (int64_t)sizeof *files;
}

static collate_status list_tree(conversion *run, const char *folder, clip_tree *tree,
                                collate_error *error) {
    tree->prefix = strlen(path_inside(&run->arena, folder, ""));
    buffer all = {0};
    collate_status status = files_list(run, folder, NULL, &all, error);
    for (int64_t i = 0; status == COLLATE_OK && i < BUFFER_COUNT(all, file_entry); i++) {
        const file_entry *file = &BUFFER_ITEMS(all, file_entry)[i];
        bool is_audio = name_is_audio_file(file->path) || audio_file_recognise(file->path);
        status = buffer_append(is_audio ? &tree->audio : &tree->rest, file, sizeof *file, error);
        if (status == COLLATE_OK)
            status = conversion_poll(run, error);
    }
    buffer_free(&all);
    pass_over_videos(run, tree);
    return status;
}

static collate_status read_audio(conversion *run, clip_tree *tree, collate_error *error) {
    tree->first = items_count(run);
    for (int64_t i = 0; i < BUFFER_COUNT(tree->audio, file_entry); i++) {
        const char *path = BUFFER_ITEMS(tree->audio, file_entry)[i].path;
        audio_file_read(run, path, path + tree->prefix);
    }
    return clips_describe(run, tree, error);
}

/* ---- Manifests in subfolders ---- */

static bool is_inside(const char *path, const char *manifest) {
    return strncmp(path, manifest, (size_t)(name_of_file(manifest) - manifest)) == 0;
}

/* The outermost ones, and one for each folder. */
static void find_metadata(const clip_tree *tree, buffer *manifests) {
    const file_entry *files = BUFFER_ITEMS(tree->rest, file_entry);
    for (int64_t i = 0; i < BUFFER_COUNT(tree->rest, file_entry); i++) {
        if (!name_is_in(name_of_file(files[i].path), METADATA_NAMES))
            continue;
        const file_entry *kept = BUFFER_ITEMS(*manifests, file_entry);
        int64_t count = BUFFER_COUNT(*manifests, file_entry);
        if (count > 0 && is_inside(files[i].path, kept[count - 1].path))
            continue;
        while (count > 0 && is_inside(kept[count - 1].path, files[i].path))
            count--;
        manifests->size = count * (int64_t)sizeof *kept;
        BUFFER_PUSH(manifests, file_entry, files[i]);
    }
}

/* Both lists are in the order of the walk. */
static bool cover_all_audio(const buffer *manifests, const clip_tree *tree) {
    int64_t at = 0, count = BUFFER_COUNT(*manifests, file_entry);
    for (int64_t i = 0; i < BUFFER_COUNT(tree->audio, file_entry); i++)
        while (at < count && !is_inside(BUFFER_ITEMS(tree->audio, file_entry)[i].path,
                                        BUFFER_ITEMS(*manifests, file_entry)[at].path))
            at++;
    return at < count;
}

static collate_status read_manifests(conversion *run, const buffer *manifests,
                                     collate_error *error) {
    int64_t count = BUFFER_COUNT(*manifests, file_entry);
    for (int64_t i = 0; i < count; i++) {
        const char *path = BUFFER_ITEMS(*manifests, file_entry)[i].path;
        const char *folder =
            name_of_file(arena_text(&run->arena, path, (size_t)(name_of_file(path) - 1 - path)));
        int64_t first = items_count(run);
        TRY(input_read(run, path, error));
        if (count == 1 || !name_is_split(folder, strlen(folder)) ||
            !name_is_in(name_of_file(path), METADATA_NAMES))
            continue;
        note(run, "all splits go into this dataset, with their names in \"split\". For one alone, "
                  "give its folder as the input");
        item_range rows = items_from(run, first);
        for (int64_t j = 0; j < rows.count; j++)
            if (!item_find(rows.at[j], "split"))
                item_add_text(run, rows.at[j], "split", folder);
    }
    return COLLATE_OK;
}

/* ---- Folders without audio files ---- */

/* Lhotse's Shar says that its audio is in tar files. NeMo's manifests have bare names for it. */
static bool lists_members(const char *path) {
    char start[1 << 16];
    if (!name_has_extension(path, "json jsonl"))
        return false;
    start[files_peek(path, start, sizeof start - 1)] = '\0';
    start[strcspn(start, "\n")] = '\0';
    const char *key = strstr(start, "\"audio_filepath\"");
    if (!key)
        return strncmp(name_of_file(path), "cuts.", 5) == 0 && strstr(start, "\"recording\"");
    const char *value = strchr(key + strlen("\"audio_filepath\""), '"');
    return value && value[1 + strcspn(value + 1, "\"/")] == '"';
}

static int64_t count_slashes(const char *path) {
    int64_t count = 0;
    for (; *path; path++)
        count += *path == '/';
    return count;
}

/* Only the outermost, since NeMo repeats its manifest in parts in a subfolder. */
static void find_lists_of_members(const clip_tree *tree, buffer *manifests) {
    const file_entry *files = BUFFER_ITEMS(tree->rest, file_entry);
    int64_t count = BUFFER_COUNT(tree->rest, file_entry), outermost = INT64_MAX;
    bool has_tar = false;
    for (int64_t i = 0; i < count; i++)
        has_tar |= name_is_tar_file(files[i].path);
    for (int64_t i = 0; i < count && has_tar; i++) {
        int64_t depth = count_slashes(files[i].path);
        if (depth > outermost || !lists_members(files[i].path))
            continue;
        if (depth < outermost)
            manifests->size = 0;
        outermost = depth;
        BUFFER_PUSH(manifests, file_entry, files[i]);
    }
}

/* Recordings and their supervisions, or else cuts. Several of a kind may be splits, or versions. */
static void find_lhotse_manifests(const clip_tree *tree, buffer *manifests) {
    enum { RECORDINGS, SUPERVISIONS, CUTS, KINDS };
    static const char *const words[KINDS] = {"recordings", "supervisions", "cuts"};
    file_entry found[KINDS] = {0};
    for (int64_t i = 0; i < BUFFER_COUNT(tree->rest, file_entry); i++) {
        file_entry file = BUFFER_ITEMS(tree->rest, file_entry)[i];
        for (int kind = 0; kind < KINDS && name_has_extension(file.path, "json jsonl"); kind++) {
            if (!strstr(name_of_file(file.path), words[kind]))
                continue;
            if (found[kind].path)
                return;
            found[kind] = file;
        }
    }
    bool has_pair = found[RECORDINGS].path && found[SUPERVISIONS].path;
    for (int kind = 0; kind < KINDS && has_pair != (found[CUTS].path != NULL); kind++)
        if (has_pair != (kind == CUTS))
            BUFFER_PUSH(manifests, file_entry, found[kind]);
}

/* Only the first kind that the folder has is read, since arrays beside others are statistics. */
static const char *find_extensions(const clip_tree *tree) {
    static const char *const kinds[] = {"tar tgz pkl pickle pt pth h5 hdf5 ark", "parquet",
                                        "npz safetensors", "npy", "mat arrow"};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (int64_t i = 0; i < BUFFER_COUNT(tree->rest, file_entry); i++)
            if (name_has_extension(BUFFER_ITEMS(tree->rest, file_entry)[i].path, kinds[kind]))
                return kinds[kind];
    return NULL;
}

static bool lacks_label_and_text(const item *record) {
    for (const field *each = record->fields; each; each = each->next)
        if (name_is_in(each->name, LABEL_NAMES " " TRANSCRIPT_NAMES " split"))
            return false;
    return true;
}

/* A file of arrays that is one record stands for a clip, so it gets its transcript and its class as
 * audio would. */
static collate_status read_containers(conversion *run, clip_tree *tree, collate_error *error) {
    const char *extensions = find_extensions(tree);
    if (!extensions) {
        error_set(error, COLLATE_ERROR_DATA,
                  "the folder holds no audio files, wav.scp, feats.scp or metadata.csv, and no "
                  "tar, pickle, ark, HDF5, Parquet, npy, npz or safetensors files");
        if (clips_find_list(&tree->rest))
            error_append(error, ". Give the lists that you want as the inputs, such as %s",
                         clips_find_list(&tree->rest));
        return COLLATE_ERROR_DATA;
    }
    bool are_npy = strcmp(extensions, "npy") == 0;
    bool are_clips = are_npy || name_is_in("npz", extensions);
    file_entry *files = BUFFER_ITEMS(tree->rest, file_entry);
    int64_t count = BUFFER_COUNT(tree->rest, file_entry), others = 0;
    tree->first = items_count(run);
    for (int64_t i = 0; i < count; i++) {
        if (!name_has_extension(files[i].path, extensions)) {
            files[others++] = files[i];
        } else if (are_npy) {
            npy_file_read(run, files[i].path, files[i].path + tree->prefix);
            BUFFER_PUSH(&tree->audio, file_entry, files[i]);
            TRY(conversion_poll(run, error));
        } else {
            int64_t before = items_count(run);
            TRY(input_read(run, files[i].path, error));
            item_range own = items_from(run, before);
            are_clips = are_clips && own.count == 1 && lacks_label_and_text(own.at[0]);
            if (are_clips)
                BUFFER_PUSH(&tree->audio, file_entry, files[i]);
        }
    }
    tree->rest.size = others * (int64_t)sizeof *files;
    if (are_clips)
        return clips_describe(run, tree, error);
    parquet_name_splits(run, items_from(run, tree->first), tree->prefix);
    clips_tell_of_rest(run, &tree->rest);
    return COLLATE_OK;
}

static collate_status read_tree(conversion *run, clip_tree *tree, collate_error *error) {
    buffer manifests = {0};
    if (tree->audio.size == 0)
        find_lists_of_members(tree, &manifests);
    else
        find_metadata(tree, &manifests);
    if (tree->audio.size == 0 && !find_extensions(tree))
        find_lhotse_manifests(tree, &manifests);
    collate_status status;
    if (cover_all_audio(&manifests, tree))
        status = read_manifests(run, &manifests, error);
    else if (tree->audio.size > 0)
        status = read_audio(run, tree, error);
    else
        status = read_containers(run, tree, error);
    buffer_free(&manifests);
    return status;
}

collate_status folder_read(conversion *run, const char *path, collate_error *error) {
    if (path_exists(path_inside(&run->arena, path, "index.h5")))
        return dataset_read(run, path, false, error);
    static const char *const manifests[] = {"metadata.csv", "metadata.jsonl"};
    for (size_t i = 0; i < COUNT_OF(manifests); i++) {
        const char *manifest = path_inside(&run->arena, path, manifests[i]);
        if (path_exists(manifest))
            return input_read(run, manifest, error);
    }
    collate_status status = kaldi_folder_read(run, path, error);
    if (status != COLLATE_END)
        return status;
    clip_tree tree = {0};
    status = list_tree(run, path, &tree, error);
    if (status == COLLATE_OK)
        status = read_tree(run, &tree, error);
    clip_tree_free(&tree);
    return status;
}
