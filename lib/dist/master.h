/* Which job this is, and where its ranks meet. Every rank works this out alone. */
#pragma once

#include "dist/launcher.h"

typedef struct {
    char job[17];
    char address[256]; /* empty if nothing says */
    int port;
} master;

collate_status master_find(const settings *settings, const placement *place, master *master,
                           collate_error *error);
/* Whether the ranks could meet there. */
collate_status master_check(const master *master, collate_error *error);
