/* A tree of audio files with no manifest, in a folder or a tar file: what its other files and its
 * folders' names say about them. */
#pragma once

#include "convert/container.h"

typedef struct {
    size_t prefix;      /* the bytes of each path that name the tree itself */
    buffer audio, rest; /* file_entry */
    int64_t first;      /* the item of the first audio file. The others follow it */
    bool is_part;       /* of a larger set, so that its folders need not be all the classes */
} clip_tree;

/* Gives the items their transcripts, splits and classes, and tells of the files that were not read.
 */
collate_status clips_describe(conversion *conversion, clip_tree *tree, collate_error *error);
/* The path of a file that may be a manifest, or NULL. */
const char *clips_find_list(const buffer *rest);
void clips_tell_of_rest(conversion *conversion, const buffer *rest);
/* Takes files out of `rest`, by a flag for each. */
void clip_tree_drop(clip_tree *tree, const bool *taken);
void clip_tree_free(clip_tree *tree);
/* Whether the first `length` bytes are a name such as "train" or "dev-clean". */
bool name_is_split(const char *name, size_t length);

/* Takes the files that it reads out of `rest`. */
collate_status transcripts_read(conversion *conversion, clip_tree *tree, bool *has_any,
                                collate_error *error);
/* Likewise, a JSON file beside each clip. */
collate_status descriptions_read(conversion *conversion, clip_tree *tree, collate_error *error);
/* TIMIT starts a transcript with the first and the last sample of its clip. */
void transcripts_drop_times(conversion *conversion, item_range clips);
/* A small text file without the blanks at its ends. If it is no text, the item is rejected. */
char *transcript_decode(conversion *conversion, item *item, const char *path, span bytes);
