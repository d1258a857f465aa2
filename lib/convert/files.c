#include "convert/files.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/size.h"
#include "base/spool.h"

#define GZIP_SIGNATURE "\x1f\x8b"

enum { UNPACK_BYTES = 1 << 20, MOST_MAPS = 30000 /* half of what Linux gives a process */ };
enum { SMALLEST_MAP = 1 << 16 }; /* there may be millions of smaller files, so they are copied */

bool span_has(span bytes, int64_t position, const char *expected, int64_t size) {
    return position <= bytes.size - size &&
           memcmp(bytes.data + position, expected, (size_t)size) == 0;
}

int64_t files_expansion_limit(int64_t bytes) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    return size_add(size_mul(bytes, 100), 1 << 20); /* so that reaching it is quick */
#else
    return size_add(size_mul(bytes, 100), 1 << 30);
#endif
}

collate_status files_open(const char *path, int *fd, collate_error *error) {
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    if (*fd < 0)
        return FAIL_ERRNO(error, "cannot open");
    struct stat about;
    if (fstat(*fd, &about) == 0 && S_ISREG(about.st_mode))
        return COLLATE_OK;
    close(*fd);
    *fd = -1;
    return FAIL(error, COLLATE_ERROR_DATA, "not a regular file");
}

/* Near the output, where there is room for a dataset: /tmp is often small, or in memory. */
static const char *scratch_folder(conversion *run) {
    const char *output = run->request.output ? run->request.output : ".";
    char *folder = arena_format(&run->arena, "%s%s", *output == '/' ? "" : "./", output), *slash;
    while (!path_exists(folder) && (slash = strrchr(folder, '/')))
        *slash = '\0';
    return folder;
}

collate_status files_start_spool(conversion *run, collate_error *error) {
    TRY(spool_create(scratch_folder(run), &run->spool, error));
    run->arena.spool = run->items.spool = run->spool;
    return COLLATE_OK;
}

void files_depend_on(conversion *run, const char *path) {
    uint64_t stamp = file_stamp(path);
    run->input_stamp = checksum_join(run->input_stamp, stamp);
    buffer *list = run->call ? run->call->stamps : NULL;
    if (!list)
        return;
    must_have_memory(buffer_append(list, &stamp, sizeof stamp, NULL));
    must_have_memory(buffer_append(list, path, (int64_t)strlen(path) + 1, NULL));
}

collate_status files_open_scratch(conversion *run, int *fd, collate_error *error) {
    const char *folder = scratch_folder(run);
    char *path = arena_format(&run->arena, "%s/.collate-unpacked-XXXXXX", folder);
    *fd = mkstemp(path);
    if (*fd < 0)
        return FAIL_ERRNO(error, "cannot make a scratch file in %s", folder);
    unlink(path);
    return COLLATE_OK;
}

static collate_status unpack_stream(conversion *run, gzFile packed, int64_t limit, int into,
                                    char *block, collate_error *error) {
    int got, code;
    for (int64_t done = 0; (got = gzread(packed, block, UNPACK_BYTES)) > 0; done += got) {
        if (done > limit)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "it unpacks to more than " EXPANSION_LIMIT_TEXT ". Unpack it yourself");
        TRY(file_write_at(into, block, got, done, error));
        TRY(conversion_poll(run, error));
    }
    gzerror(packed, &code);
    if (got < 0 || code != Z_OK)
        return FAIL(error, COLLATE_ERROR_DATA, "the gzip data is %s",
                    code == Z_BUF_ERROR ? "cut off" : "damaged");
    return COLLATE_OK;
}

/* Replaces `map`, which shows a gzip file, with one of its contents. */
static collate_status unpack(conversion *run, const char *path, file_map *map,
                             collate_error *error) {
    int64_t limit = files_expansion_limit(map->bytes);
    file_map_close(map);
    int scratch;
    TRY(files_open_scratch(run, &scratch, error));
    gzFile packed = gzopen(path, "rbe");
    char *block = malloc(UNPACK_BYTES);
    collate_status status = packed && block
                                ? unpack_stream(run, packed, limit, scratch, block, error)
                                : FAIL_ERRNO(error, "cannot unpack");
    if (status == COLLATE_OK)
        status = file_map_open(scratch, map, error);
    free(block);
    if (packed)
        gzclose(packed);
    close(scratch);
    return status;
}

collate_status files_map(conversion *run, const char *path, span *bytes, collate_error *error) {
    int fd;
    file_map map;
    files_depend_on(run, path);
    TRY(files_open(path, &fd, error));
    collate_status status = file_map_open(fd, &map, error);
    close(fd);
    TRY(status);
    if (SPAN_STARTS_WITH(((span){map.data, map.bytes}), GZIP_SIGNATURE))
        TRY(unpack(run, path, &map, error));
    *bytes = (span){map.data ? map.data : "", map.bytes};
    if (map.bytes >= SMALLEST_MAP && BUFFER_COUNT(run->maps, file_map) < MOST_MAPS) {
        BUFFER_PUSH(&run->maps, file_map, map);
        return run->spool ? spool_watch(run->spool, map.data, map.bytes, error) : COLLATE_OK;
    }
    void *copy;
    status = arena_reserve(&run->arena, bytes->size, &copy, error);
    if (status == COLLATE_OK)
        bytes->data = memcpy(copy, bytes->data, (size_t)bytes->size);
    file_map_close(&map);
    return status;
}

int64_t files_peek(const char *path, char *into, int size) {
    int fd;
    if (files_open(path, &fd, NULL) != COLLATE_OK)
        return 0;
    gzFile file = gzdopen(fd, "rb"); /* which reads plain files too */
    if (!file) {
        close(fd);
        return 0;
    }
    int got = gzread(file, into, (unsigned)size);
    gzclose(file);
    return size_max(got, 0);
}

bool files_is_packed(const char *path) {
    char start[2] = "";
    int fd;
    if (files_open(path, &fd, NULL) != COLLATE_OK)
        return false;
    span head = {start, read(fd, start, sizeof start)};
    close(fd);
    return SPAN_STARTS_WITH(head, GZIP_SIGNATURE);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool is_hidden(const FTSENT *entry) {
    return entry->fts_level > 0 &&
           (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "__MACOSX") == 0);
}

static collate_status list_entry(conversion *run, FTS *walk, FTSENT *entry,
                                 bool (*wanted)(const char *path), buffer *files,
                                 collate_error *error) {
    int kind = entry->fts_info;
    if (is_hidden(entry)) {
        fts_set(walk, entry, FTS_SKIP);
        return COLLATE_OK;
    }
    if (!wanted && (kind == FTS_DNR || kind == FTS_ERR)) {
        errno = entry->fts_errno;
        return FAIL_ERRNO(error, "%s: cannot read", entry->fts_path);
    }
    if (kind == FTS_D || kind == FTS_DP || kind == FTS_DC ||
        (wanted && (kind != FTS_F || !wanted(entry->fts_path))))
        return COLLATE_OK;
    file_entry found = {.path = arena_text(&run->arena, entry->fts_path, entry->fts_pathlen)};
    return buffer_append(files, &found, sizeof found, error);
}

/* The output changes while the inputs are read, and it can be among them. */
static void depend_on_folder(conversion *run, const char *path) {
    if (!run->request.output || !paths_are_one_file(path, run->request.output))
        files_depend_on(run, path);
}

static collate_status walk_folder(conversion *run, const char *folder,
                                  bool (*wanted)(const char *path), int64_t most,
                                  bool makes_records, buffer *files, collate_error *error) {
    char *roots[] = {(char *)path_inside(&run->arena, folder, ""), NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return FAIL_ERRNO(error, "cannot read");
    collate_status status = COLLATE_OK;
    for (FTSENT *entry; status == COLLATE_OK && (errno = 0, entry = fts_read(walk));) {
        if (makes_records && entry->fts_info == FTS_D && !is_hidden(entry))
            depend_on_folder(run, entry->fts_path);
        most -= entry->fts_info != FTS_DP;
        status = most < 0 ? COLLATE_END : conversion_poll(run, error);
        if (status == COLLATE_OK)
            status = list_entry(run, walk, entry, wanted, files, error);
    }
    if (status == COLLATE_OK && errno != 0)
        status = FAIL_ERRNO(error, "cannot read");
    fts_close(walk);
    return status;
}

collate_status files_list(conversion *run, const char *folder, bool (*wanted)(const char *path),
                          buffer *files, collate_error *error) {
    return walk_folder(run, folder, wanted, INT64_MAX, true, files, error);
}

/* It is for files that a list has named. So the records do not depend on the folders, where logs
 * and checkpoints may come and go. */
collate_status files_search(conversion *run, const char *folder, bool (*wanted)(const char *path),
                            int64_t most, buffer *files, collate_error *error) {
    return walk_folder(run, folder, wanted, most, false, files, error);
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool paths_are_one_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

const char *path_beside(arena *memory, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return arena_format(memory, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

const char *path_inside(arena *memory, const char *folder, const char *name) {
    size_t length = strlen(folder);
    return arena_format(memory, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/",
                        name);
}

char *path_apply_rules(const conversion *run, arena *memory, const char *text) {
    const request *asked = &run->request;
    const path_rule *rules = BUFFER_ITEMS(asked->path_rules, path_rule);
    for (int64_t i = 0; i < BUFFER_COUNT(asked->path_rules, path_rule); i++) {
        size_t length = strlen(rules[i].old);
        if (strncmp(text, rules[i].old, length) == 0)
            return arena_format(memory, "%s%s", rules[i].replacement, text + length);
    }
    return arena_text(memory, text, strlen(text));
}

static const char *first_that_exists(const char *root, arena *memory, listed_path listed,
                                     const char *text) {
    if (*text == '/')
        return path_exists(text) ? text : NULL;
    const char *path = root ? path_inside(memory, root, text) : NULL;
    if (path && path_exists(path))
        return path;
    if (listed.current_goes_first && path_exists(text))
        return text;
    path = path_beside(memory, listed.list, text);
    if (path_exists(path))
        return path;
    /* The usual place of bare names, which saves a search. */
    path = path_beside(memory, listed.list, path_inside(memory, "clips", text));
    return path_exists(path) ? path : path_exists(text) ? text : NULL;
}

collate_status path_find(const conversion *run, arena *memory, listed_path listed,
                         const char **path, collate_error *error) {
    *path = listed.text;
    if (!listed.list || listed.is_found)
        return COLLATE_OK;
    char *text = path_apply_rules(run, memory, listed.text);
    *path = first_that_exists(run->request.root, memory, listed, text);
    if (!*path && strchr(text, '\\')) {
        for (char *slash = text; (slash = strchr(slash, '\\'));)
            *slash = '/';
        *path = first_that_exists(run->request.root, memory, listed, text);
    }
    if (*path)
        return COLLATE_OK;
    if (*text == '/')
        return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                    "%s: no such file. If it has moved, give --replace-path OLD=NEW", text);
    return FAIL(error, COLLATE_ERROR_NOT_FOUND,
                "%s: no such file in the current folder or beside the list. If it is elsewhere, "
                "give --root FOLDER or --replace-path OLD=NEW",
                text);
}
