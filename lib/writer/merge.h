/* Making one index of finished datasets, whose shards stay as they are. */
#pragma once

#include "dataset/source.h"
#include "writer/index_builder.h"

/* Begins the key of a part's record that is to be named after its position. It is no UTF-8. */
#define POSITION_KEY_MARK "\xff"

/* With no option applied, and all of its index verified. Close it even after a failure. */
collate_status merge_open(const char *folder, struct spool *spool, source **source,
                          collate_error *error);
void merge_close(struct spool *spool, source *source);

/* Refuses fields that cannot follow the builder's. */
collate_status merge_compare(const index_builder *builder, const collate_field *fields,
                             size_t count, int audio, collate_error *error);
/* Adds all records of a source, and numbers its shards on from the builder's. Classes are matched
 * by name, and the builder's keep their ids. `first_position` is that of the builder's first
 * record. */
collate_status merge_records(index_builder *builder, const source *source, bool is_part,
                             int64_t first_position, collate_error *error);
/* Fills an empty builder with the records of `old` and the fields of both, of which `added` wins.
 * The shards of `added` follow the others, unless the index has all of its values. */
collate_status merge_fields(index_builder *builder, const source *old, const source *added,
                            collate_error *error);
