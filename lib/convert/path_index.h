/* Finding files by the ends of their paths, such as "b/c.wav" or "c" for "a/b/c.wav". */
#pragma once

#include "convert/files.h"

typedef struct {
    arena *memory;
    const file_entry *files;
    int64_t count;
    int deepest;                 /* the most names in a path */
    struct ending_table *tables; /* one for each kind of ending that was asked for */
} path_index;

typedef struct {
    const file_entry *first, *second; /* NULL where there are fewer. A link is no second file */
} path_matches;

typedef enum { WITH_EXTENSION, WITHOUT_EXTENSION } ending_kind;

/* Copies the entries into the arena, where all of the index lies. */
path_index path_index_of(arena *memory, const buffer *files);
path_matches path_index_find(path_index *index, span ending, ending_kind kind);

/* The last `depth` names of the path. No data if it has fewer. */
span path_ending(const char *path, int depth, ending_kind kind);
span span_of(const char *text);
