/* This process's place in the job, from the options or else from its launcher's variables. */
#pragma once

#include "base/settings.h"

typedef enum {
    LAUNCHER_TORCHRUN, /* or anything else that sets RANK */
    LAUNCHER_OPEN_MPI,
    LAUNCHER_MPICH,
    LAUNCHER_SLURM,
    LAUNCHER_PMI, /* any other that sets PMI_RANK, such as Cray's PALS */
    LAUNCHER_OPTIONS,
    LAUNCHER_NONE
} launcher_kind;

typedef struct {
    int rank, world_size;
    int local_rank;       /* -1 if nothing says */
    int local_size;       /* the ranks on this machine; 1 if nothing says */
    int node, node_count; /* -1 if nothing says */
    bool knows_local_size;
    launcher_kind launcher;
    /* The launcher around that one, if it has the same ranks and a script only renamed them. */
    launcher_kind starter;
    launcher_kind host; /* the starter that the variables show, even where options give the rank */
} placement;

collate_status launcher_detect(const settings *settings, placement *placement,
                               collate_error *error);
/* This rank's share of the cores that the ranks of its node have. */
int launcher_cores(const placement *placement);
const char *launcher_name(launcher_kind launcher);
/* Whether torchrun itself is the launcher, and not a script that sets its variables. */
bool launcher_is_torchrun(void);
