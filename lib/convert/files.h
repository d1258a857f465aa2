/* Finding input files, and getting at their bytes. */
#pragma once

#include "convert/conversion.h"

typedef struct {
    const char *data;
    int64_t size;
} span;

#define SPAN_STARTS_WITH(bytes, literal) span_has(bytes, 0, literal, sizeof(literal) - 1)
bool span_has(span bytes, int64_t position, const char *expected, int64_t size);

/* The most that `bytes` of input may grow to, by decompression or by repeated references. */
int64_t files_expansion_limit(int64_t bytes);
#define EXPANSION_LIMIT_TEXT "100 times its size plus 1 GiB, which is the limit"

/* Opens a regular file for reading. Messages leave the file's name to the caller. */
collate_status files_open(const char *path, int *fd, collate_error *error);
/* Gives the conversion its spool. */
collate_status files_start_spool(conversion *conversion, collate_error *error);
/* A file with no name. Only for the main thread. */
collate_status files_open_scratch(conversion *conversion, int *fd, collate_error *error);
/* The file's bytes, unpacked if it is gzip. They last as long as the conversion. */
collate_status files_map(conversion *conversion, const char *path, span *bytes,
                         collate_error *error);
/* Reads up to `size` bytes of the file's unpacked start, and gives their number. 0 on failure. */
int64_t files_peek(const char *path, char *into, int size);
bool files_is_packed(const char *path);
/* Notes a file or folder whose change would change the records. The functions here do it for what
 * they read. Only for the main thread. */
void files_depend_on(conversion *conversion, const char *path);

/* A file in a folder, or a member of a tar file, whose path then goes through that. */
typedef struct {
    const char *path;
    const struct container *container; /* NULL for a file of its own */
    span bytes;                        /* of a member; no data for a link */
} file_entry;

/* Appends a file_entry for each file under `folder` that is not hidden, in the order of their
 * names. With `wanted` it is a search, which takes only those and passes over unreadable parts. */
collate_status files_list(conversion *conversion, const char *folder,
                          bool (*wanted)(const char *path), buffer *files, collate_error *error);

/* A search that gives COLLATE_END where it meets more than `most` files and folders. */
collate_status files_search(conversion *conversion, const char *folder,
                            bool (*wanted)(const char *path), int64_t most, buffer *files,
                            collate_error *error);

/* A path as a list of files gives it. */
typedef struct {
    const char *text;
    const char *list;        /* the file that names it; NULL if `text` is to be taken as it is */
    bool current_goes_first; /* before the list's folder */
    bool is_found;           /* so that `text` is to be taken as it is after all */
} listed_path;

char *path_apply_rules(const conversion *conversion, arena *arena, const char *text);
/* Applies --replace-path, and tries the folders that a relative path may start from. */
collate_status path_find(const conversion *conversion, arena *arena, listed_path listed,
                         const char **path, collate_error *error);
/* The path of `name` in the folder that holds `path`. */
const char *path_beside(arena *arena, const char *path, const char *name);
const char *path_inside(arena *arena, const char *folder, const char *name);
bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool paths_are_one_file(const char *one, const char *other);
