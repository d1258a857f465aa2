/* The members of a tar or zip file that is in memory, found by libarchive. */
#pragma once

#include "convert/files.h"

#define ZIP_SIGNATURE "PK\3\4"

typedef struct {
    const char *name;
    span bytes; /* within the archive where it is stored plainly; no data for a link */
} archive_member;

/* Appends every member but the folders to `members`. They last as long as the conversion. To
 * verify a zip file's checksums, all of it is read. */
collate_status archive_list(conversion *conversion, span bytes, bool verifies, buffer *members,
                            collate_error *error);
