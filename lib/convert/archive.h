/* The members of a tar or zip file that is in memory, found by libarchive. */
#pragma once

#include "convert/files.h"

#define ZIP_SIGNATURE "PK\3\4"

typedef struct {
    const char *name;
    span bytes; /* within the archive where it is stored plainly; no data for a link */
} archive_member;

/* Appends every member but the folders to `members`. They last as long as the conversion. */
collate_status archive_list(conversion *conversion, span bytes, buffer *members,
                            collate_error *error);
