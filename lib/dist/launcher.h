/* This process's place in the job, from the options or else from its launcher's variables. */
#pragma once

#include "base/settings.h"

typedef struct {
    int rank, world_size;
    int local_rank; /* -1 if nothing says */
    int local_size; /* the ranks on this machine; 1 if nothing says */
} placement;

collate_status launcher_detect(const settings *settings, placement *placement,
                               collate_error *error);
