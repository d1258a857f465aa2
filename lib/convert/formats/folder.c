/* Folders: of audio files, of a folder per class, LibriSpeech's tree, or of other inputs. */
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "convert/audio.h"
#include "convert/input.h"
#include "convert/keyed_list.h"
#include "convert/names.h"

#define CONTAINER_EXTENSIONS "tar tgz pkl pickle pt pth h5 hdf5 ark"
#define TRANSCRIPTS_SUFFIX ".trans.txt"

typedef struct {
    size_t prefix;                   /* the bytes of each path that name the folder itself */
    buffer audio, transcripts, rest; /* const char *: paths, in sorted order */
} listing;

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

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static collate_status list_entry(conversion *run, FTS *walk, FTSENT *entry, listing *files,
                                 collate_error *error) {
    int kind = entry->fts_info;
    if (entry->fts_level > 0 &&
        (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "__MACOSX") == 0)) {
        fts_set(walk, entry, FTS_SKIP);
        return COLLATE_OK;
    }
    if (kind == FTS_DNR || kind == FTS_ERR) {
        errno = entry->fts_errno;
        return FAIL_ERRNO(error, "%s: cannot read", entry->fts_path);
    }
    if (kind == FTS_D || kind == FTS_DP || kind == FTS_DC)
        return COLLATE_OK;
    const char *path = arena_format(&run->arena, "%s", entry->fts_path);
    buffer *list = ends_with(path, TRANSCRIPTS_SUFFIX)                      ? &files->transcripts
                   : name_is_audio_file(path) || audio_file_recognise(path) ? &files->audio
                                                                            : &files->rest;
    return buffer_append(list, &path, sizeof path, error);
}

static collate_status list_files(conversion *run, const char *folder, listing *files,
                                 collate_error *error) {
    char *roots[] = {(char *)path_inside(&run->arena, folder, ""), NULL};
    files->prefix = strlen(roots[0]);
    FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return FAIL_ERRNO(error, "cannot read");
    collate_status status = COLLATE_OK;
    for (FTSENT *entry; status == COLLATE_OK && (errno = 0, entry = fts_read(walk));)
        if ((status = conversion_poll(run, error)) == COLLATE_OK)
            status = list_entry(run, walk, entry, files, error);
    if (status == COLLATE_OK && errno != 0)
        status = FAIL_ERRNO(error, "cannot read");
    fts_close(walk);
    return status;
}

/* A file's class is its folder at the first level where the files part. */
static void label_by_folder(conversion *run, const listing *files, item **items, int64_t count) {
    const char *first = items[0]->file;
    size_t shared = (size_t)(strrchr(first, '/') + 1 - first);
    for (int64_t i = 1; i < count; i++)
        while (shared > files->prefix &&
               (strncmp(first, items[i]->file, shared) != 0 || first[shared - 1] != '/'))
            shared--;
    int64_t loose = 0;
    for (int64_t i = 0; i < count; i++)
        loose += !strchr(items[i]->file + shared, '/');
    if (loose == count && run->request.classes && shared > files->prefix) {
        for (shared--; first[shared - 1] != '/';) /* a set that has only one of the classes */
            shared--;
        loose = 0;
    }
    if (loose > 0 && loose < count)
        note(run,
             "%.*s has %" PRId64 " audio files beside its subfolders, so these are not taken "
             "as classes, and the records have no label",
             (int)shared, first, loose);
    bool are_ids = true;
    for (int64_t i = 0; i < count; i++)
        are_ids &= items[i]->file[shared + strspn(items[i]->file + shared, "0123456789")] == '/';
    for (int64_t i = 0; i < count && loose == 0; i++) {
        const char *name = items[i]->file + shared;
        name = arena_text(&run->arena, name, strcspn(name, "/"));
        (are_ids ? item_add_cell : item_add_text)(run, items[i], "label", name);
    }
}

/* LibriSpeech keeps SPEAKER-CHAPTER.trans.txt beside SPEAKER-CHAPTER-NUMBER.flac. */
static collate_status add_transcripts(conversion *run, const listing *files, item **items,
                                      int64_t count, collate_error *error) {
    keyed_list list = {.path = "*" TRANSCRIPTS_SUFFIX};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; i < BUFFER_COUNT(files->transcripts, char *) && status == COLLATE_OK; i++)
        status = keyed_list_add(run, BUFFER_ITEMS(files->transcripts, char *)[i], &list, error);
    for (int64_t i = 0; i < count && status == COLLATE_OK; i++) {
        const char *key = items[i]->key;
        const keyed_entry *entry = keyed_list_take(run, &list, key, items[i], "transcript");
        if (entry)
            item_add_text(run, items[i], "text", entry->value);
        item_add_text(run, items[i], "speaker", arena_text(&run->arena, key, strcspn(key, "-")));
    }
    keyed_list_close(status == COLLATE_OK ? run : NULL, &list);
    return status;
}

static void tell_of_other_files(conversion *run, int64_t count, const char *example) {
    if (count > 0)
        note(run, "passed over %" PRId64 " file%s of another kind, such as %s", count,
             count == 1 ? "" : "s", example);
}

static collate_status read_audio(conversion *run, const listing *files, collate_error *error) {
    int64_t first = BUFFER_COUNT(run->items, void *), count = BUFFER_COUNT(files->audio, char *);
    for (int64_t i = 0; i < count; i++) {
        const char *path = BUFFER_ITEMS(files->audio, char *)[i];
        audio_file_read(run, path, path + files->prefix);
    }
    if (files->rest.size > 0)
        tell_of_other_files(run, BUFFER_COUNT(files->rest, char *),
                            *BUFFER_ITEMS(files->rest, char *));
    item **items = BUFFER_ITEMS(run->items, item *) + first;
    if (files->transcripts.size > 0)
        return add_transcripts(run, files, items, count, error);
    if (!run->request.labels)
        label_by_folder(run, files, items, count);
    return COLLATE_OK;
}

static collate_status read_containers(conversion *run, const listing *files, collate_error *error) {
    int64_t count = BUFFER_COUNT(files->rest, char *), others = 0;
    const char *example = NULL;
    for (int64_t i = 0; i < count; i++) {
        const char *path = BUFFER_ITEMS(files->rest, char *)[i];
        const char *unpacked =
            arena_text(&run->arena, path, strlen(path) - (ends_with(path, ".gz") ? 3 : 0));
        if (name_is_in(name_extension(unpacked), CONTAINER_EXTENSIONS))
            TRY(input_read(run, path, error));
        else if (others++ == 0)
            example = path;
    }
    if (others == count)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the folder holds no audio files, wav.scp, feats.scp or metadata.csv, and no "
                    "tar, pickle, ark or HDF5 files");
    tell_of_other_files(run, others, example);
    return COLLATE_OK;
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
    listing files = {0};
    status = list_files(run, path, &files, error);
    if (status == COLLATE_OK)
        status = files.audio.size > 0 ? read_audio(run, &files, error)
                                      : read_containers(run, &files, error);
    buffer_free(&files.audio);
    buffer_free(&files.transcripts);
    buffer_free(&files.rest);
    return status;
}
