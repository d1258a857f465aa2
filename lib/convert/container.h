/* Files that hold audio files: tar files and arks. Each is mapped once, however often it is named.
 */
#pragma once

#include "convert/audio_source.h"
#include "convert/path_index.h"

typedef struct container {
    struct container *next;
    const char *path;
    span bytes;
    bool is_packed;
    path_index *members; /* NULL until they are asked for */
} container;

/* For a file whose unpacked bytes are at hand. */
container *container_of(conversion *conversion, const char *path, span bytes);
/* Messages of these three leave the file's name to the caller. */
collate_status container_open(conversion *conversion, const char *path, container **opened,
                              collate_error *error);
/* Appends a file_entry for each member of a tar file that is not hidden. */
collate_status container_list(conversion *conversion, const container *tar, buffer *files,
                              collate_error *error);
/* The audio files among them. */
collate_status container_audio_members(conversion *conversion, container *tar, path_index **members,
                                       collate_error *error);

/* The audio file at the start of `rest`, as Kaldi or kaldiio write one into an ark. COLLATE_END if
 * something else is there. */
collate_status container_ark_audio(span rest, span *audio, collate_error *error);

/* Makes the source read `bytes` of the container. */
void audio_source_set_bytes(audio_source *source, const container *container, span bytes);
/* The same for a file or a member. A link to one makes the item bad. */
void audio_source_set_file(conversion *conversion, item *item, audio_source *source,
                           const file_entry *file);
/* Whether the member has bytes of its own. If not, the item is rejected. */
bool member_check(conversion *conversion, item *item, const file_entry *member);
