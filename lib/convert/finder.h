/* Finding the audio that a list names: by a bare name or an id under a root, or within a tar file
 * or an ark. A path that leads to its file is left to path_find, which runs on all cores. */
#pragma once

#include "convert/container.h"

/* For the items of one list. An item whose audio is not found, or is found twice, is rejected. */
collate_status finder_resolve(conversion *conversion, item_range items, collate_error *error);
/* The path of a file that the name stands for, or NULL. The number of lines in its list bounds the
 * search, and with 0 there is none. */
const char *finder_locate(conversion *conversion, arena *scratch, listed_path name,
                          int64_t list_length);
/* Whether the text is "FILE:OFFSET", and audio starts there. */
bool finder_points_at_audio(conversion *conversion, listed_path location);
