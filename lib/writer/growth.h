/* Adding to a dataset. What is added is first written as a dataset of its own, in the staging
 * folder. The two indexes are then merged, and replacing the old index is the only step that shows.
 */
#pragma once

#include "writer/merge.h"
#include "writer/staging.h"

typedef enum { GROWTH_NONE, GROWTH_RECORDS, GROWTH_FIELDS } growth_kind;

/* All zeros is that of a writer that makes a new dataset. */
typedef struct {
    growth_kind kind;
    source *old, *added;
    index_builder merged;
} growth;

/* The staging folder is locked. Records for a folder with no dataset leave `kind` as none. */
collate_status growth_open(growth *growth, growth_kind kind, const staging *staging,
                           struct spool *spool, collate_error *error);
void growth_close(growth *growth);

/* The position that the first added record has. */
int64_t growth_first_position(const growth *growth);
/* The key for the record that the writer has at `position`, or NULL if it is free to choose. */
collate_status growth_key_at(const growth *growth, int64_t position, const char **key,
                             collate_error *error);
/* These two refuse, before all is written, what the dataset cannot take. */
collate_status growth_check_key(growth *growth, int64_t codec, const char *key,
                                collate_error *error);
collate_status growth_check_fields(const growth *growth, const schema *added,
                                   const settings *settings, collate_error *error);
/* The staging folder has a finished dataset. */
collate_status growth_commit(growth *growth, staging *staging, collate_error *error);
