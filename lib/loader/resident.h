/* Stored records that are kept where batches are made: in device memory, or in RAM on the CPU.
 *
 * They are those of any side datasets, which every epoch uses many times over, and then the first
 * that the plan can deal, for as far as the budget goes, and a thread loads them
 * in that order. Until a record's turn has come, it is read like any other. */
#pragma once

#include "loader/setup.h"

typedef struct resident resident;

/* `budget` is SIZE_HUGE for all, and `room` is the RAM that the CPU may use. The rest is borrowed.
 * Call resident_destroy afterwards, even after a failure, once no batch is being made. */
collate_status resident_create(const setup *setup, const backend *backend, int64_t budget,
                               int64_t room, resident **resident, collate_error *error);
/* Tells its thread to end. */
void resident_cancel(resident *resident);
/* Also waits for it. False if that is stalled in a read, for which resident_destroy would wait. */
bool resident_stop(resident *resident);
void resident_destroy(resident *resident);

/* Whether one of the rows' own records is there. */
bool resident_has(const resident *resident, int64_t record);
/* Where the value that a node reads begins for the back end, or NULL. It must be one that the index
 * does not hold. One that the device decodes is a bundle: see decoding.h. */
const char *resident_find(const resident *resident, const pipeline_node *node, int64_t record);

/* Sets the members of `stats` that are about loading. */
void resident_report(const resident *resident, collate_stats *stats);
/* Gives, once, the failure that ended the loading. */
collate_status resident_check(resident *resident, collate_error *error);
