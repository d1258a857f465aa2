/* An open dataset: a list of sources, with their records one after another and the fields that they
 * all have. Any thread may read it. */
#pragma once

#include <stdatomic.h>

#include "dataset/selection.h"
#include "dataset/source.h"

struct collate_dataset {
    char *path;
    collate_summary summary;
    uint64_t checksum; /* tells it from other datasets, wherever it lies */
    uint64_t origin;   /* what that was before records were added to its sources */
    bool verify;

    size_t field_count;
    collate_field *fields;   /* whose names and classes are the sources' */
    collate_field key_field; /* the lengths of the keys */
    field_choice *choices;
    int audio; /* the audio field's position, or -1 */

    source **sources;
    int64_t source_count;
    int64_t *source_offsets; /* [sources + 1], in records */
    size_t *source_fields;   /* [source][field]: the field's position in that source */

    _Atomic(uint32_t *) key_table; /* made at the first look-up */
};

/* collate_dataset_open, for the types of source in `types`, which end with NULL. */
collate_status dataset_open(const source_type *const *types, const char *list,
                            const settings *settings, collate_dataset **dataset,
                            collate_error *error);

/* As source_check. What the functions below give counts only once this has passed. */
collate_status dataset_check(const collate_dataset *dataset, collate_error *error);

/* Whether any of its sources is at a URL. */
bool dataset_is_remote(const collate_dataset *dataset);

static inline const field_index *dataset_field_index(const collate_dataset *dataset, int64_t source,
                                                     size_t field) {
    size_t own = dataset->source_fields[(size_t)source * dataset->field_count + field];
    return &dataset->sources[source]->field_indexes[own];
}

location dataset_locate(const collate_dataset *dataset, size_t field, int64_t record);
/* All of that value. */
piece dataset_piece(const collate_dataset *dataset, size_t field, int64_t record);
/* The location's length alone, which is much less work. */
int64_t dataset_length(const collate_dataset *dataset, size_t field, int64_t record);
/* A hint that the record is about to be located. */
void dataset_prefetch(const collate_dataset *dataset, int64_t record);
/* How often a field's values have been replaced. */
int64_t dataset_revision(const collate_dataset *dataset, size_t field);
const char *dataset_key(const collate_dataset *dataset, int64_t record);

/* The records that a batch's rows are made from: a dataset's, or a caller's in memory. */
typedef struct {
    const void *context;
    const collate_dataset *dataset; /* if they are one's */
    int64_t count;
    const collate_field *fields;
    size_t field_count;
    int audio; /* or -1 */
    const char *(*key)(const void *context, int64_t record);
    int64_t (*length)(const void *context, size_t field, int64_t record);
    location (*locate)(const void *context, size_t field, int64_t record);
    /* Walks the sample rates that a field has, perhaps with repeats; -1 just past the last. */
    int (*rate_at)(const void *context, size_t field, int64_t position);
    const struct subset *subset; /* those that a run may use, or NULL for all */
} record_set;

record_set dataset_records(const collate_dataset *dataset);
