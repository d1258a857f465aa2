/* Finding the MPI plug-in, and meeting through it. */
#pragma once

#include "group/rendezvous.h"

/* NULL if MPI cannot serve this job. `reason` then holds a clause that says why. */
const mpi_table *mpi_find(const placement *place, collate_error *reason);
/* After a failure, `*engine` may still need closing. */
collate_status mpi_start(const mpi_table *mpi, const rendezvous *call, double timeout,
                         engine **engine, collate_error *error);
collate_status rendezvous_by_engine(rendezvous *call, collate_group *group, collate_error *error);
