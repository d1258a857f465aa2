/* Which job this is, and where its ranks meet. Every rank works this out alone. */
#pragma once

#include "group/launcher.h"

typedef struct {
    char job[17];
    char address[256]; /* empty if nothing says */
    int port;
} master;

collate_status master_find(const settings *settings, const placement *place, master *master,
                           collate_error *error);
/* Whether the ranks could meet there. */
collate_status master_check(const master *master, collate_error *error);

/* No variable of torchrun's names an attempt on all nodes. So rank 0 brings a number of its own to
 * the rendezvous, and every rank then takes it into `job`. */
uint64_t master_own_attempt(void);
void master_take_attempt(master *master, uint64_t attempt);
