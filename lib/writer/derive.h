/* The record that is stored for the one that was given: with its computed fields, and in the fields
 * and types that the options name. A collator makes it, so it has the values that a loader gives.
 */
#pragma once

#include "base/buffer.h"
#include "base/settings.h"

/* All zeros is one that is ready for deriver_run. */
typedef struct {
    settings settings; /* the writer's, without those that shape or augment a batch */
    collate_collator *collator;
    collate_batch *batch;
    buffer rates; /* `setting_item`: those of `settings` */
    buffer values;
} deriver;

/* `stored` is valid while `given` is, until the next call. */
collate_status deriver_run(deriver *deriver, const settings *settings, const collate_record *given,
                           collate_record *stored, collate_error *error);
/* Whether it stores anything but what it is given. */
bool deriver_has_work(const settings *settings);
/* The rate of audio that it has settled on, or 0; -1 before its first record with work. */
int deriver_rate(const deriver *deriver);
void deriver_free(deriver *deriver);
