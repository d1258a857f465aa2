/* Turning an item into the record that is written. Safe on any thread. */
#pragma once

#include "convert/item.h"

/* Leaves the record, or the failure, in `job`. */
void job_run(job *job, conversion *conversion, const item *item);
void job_clear(job *job);
/* Of the loaded record. NULL if it has no such value, or `name` is NULL. */
collate_value *job_find_value(const job *job, const char *name);
/* Loads one field. The value lasts until job_clear. */
collate_status job_load_field(job *job, const field *field, collate_value *value,
                              collate_error *error);
