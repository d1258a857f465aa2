/* One field's part in a merge. */
#pragma once

#include "dataset/source.h"
#include "writer/index_builder.h"

/* Adds all values of a source's field to the builder's field of that name. The builder has not yet
 * counted the source's records or shards. A part leaves open which arrays go into the index. */
collate_status merge_column(index_builder *builder, const source *from, size_t field, bool is_part,
                            collate_error *error);
