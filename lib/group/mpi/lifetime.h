/* MPI_Init and MPI_Finalize, with an end to their waits. If the program has started MPI itself,
 * both stay its business. */
#pragma once

#include "base/error.h"

collate_status lifetime_begin(double timeout, collate_error *error);
/* COLLATE_TIMEOUT while MPI_Init is still waiting for the other ranks. */
collate_status lifetime_poll(collate_error *error);
/* A collective was given up, so MPI_Finalize could only hang. */
void lifetime_give_up(void);
/* False before MPI_Init has returned, and after the program's own MPI_Finalize. */
bool lifetime_is_running(void);
