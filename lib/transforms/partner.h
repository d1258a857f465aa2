/* Another record's audio, of the same dataset or of a side dataset, at the rate of the row's own.
 */
#pragma once

#include "transforms/table.h"

typedef struct {
    char *path; /* these two are keys */
    int64_t sample_rate;
    const record_set *records;
    size_t field;
    const pipeline *pipeline;
} partner;

#define PARTNER_RATE_KEY(type)                                                                     \
    KEY(type, partner.sample_rate, "sample_rate", INTEGER, RANGE(1, INT32_MAX), NULL,              \
        "The rate of that dataset's audio, if it does not state it.")

/* Opens any side dataset, which the pipeline then owns, and checks its audio against the owner's.
 */
collate_status partner_open(partner *self, const transform *owner, pipeline *pipeline,
                            collate_error *error);
/* Adds the nodes that read and resample one such record, and gives the last. */
collate_status partner_add(const partner *self, const transform *owner, pipeline *pipeline,
                           bool shares_room, int *node, collate_error *error);
/* Makes a row read a record at such a node, or at one that only reads. */
void partner_choose(const partner *self, int node, int64_t record, const row_state *row);
