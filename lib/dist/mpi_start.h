/* Finding the MPI plug-in, and meeting through it. */
#pragma once

#include "dist/roll.h"

/* NULL if MPI cannot serve this job. `reason` then holds a clause that says why. */
const mpi_table *mpi_find(const placement *place, collate_error *reason);
/* After a failure, `*engine` may still need closing. */
collate_status mpi_start(const mpi_table *mpi, const roll_call *call, double timeout,
                         engine **engine, collate_error *error);
collate_status roll_call_by_engine(roll_call *call, collate_group *group, collate_error *error);
