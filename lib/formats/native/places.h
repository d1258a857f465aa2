/* Where the values of large arrays are: by each shard's start in version 1, and by a place for each
 * record in version 2, which can be in a linked file. */
#pragma once

#include "formats/native/directory.h"
#include "formats/native/native.h"

/* `entry` is the field's in the schema. Its offsets have been found. */
collate_status places_read(native_source *source, directory *directory, size_t field,
                           const struct json_t *entry, collate_error *error);
collate_status places_read_links(native_source *source, directory *directory, collate_error *error);
/* As `locate` in source_type. */
void places_locate(location *value);

/* The path of a location's file, which is linked. It is empty if the index is damaged. */
const char *places_link_path(const native_source *source, int64_t file, int64_t *size);
