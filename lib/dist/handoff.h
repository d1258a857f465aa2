/* The roll call over TCP. A rank connects to rank 0 and says hello. It gets one byte back, and if
 * that admits it, the verdict once every rank has come. */
#pragma once

#include <netdb.h>

#include "dist/roll.h"

#define HANDOFF_MAGIC "collate1" /* change the digit with the messages */

enum { ADMITTED = 'Y', REFUSED = 'N' };

typedef struct {
    char magic[8], job[16];
    /* Rank 0 ends the roll call before any rank gives up, so that all learn who is missing. */
    int64_t milliseconds_left;
    roll_entry entry;
} handoff_hello;

/* The caller frees the list with freeaddrinfo. */
collate_status handoff_resolve(const master *master, struct addrinfo **addresses,
                               collate_error *error);
/* A socket that never blocks, or -1. */
int handoff_socket(const struct addrinfo *address);
/* For poll: short enough to notice that the call was cancelled. */
int handoff_wait_milliseconds(const deadline *deadline);
bool handoff_is_cancelled(const roll_call *call);

/* Rank 0's side. */
collate_status handoff_host(roll_call *call, collate_error *error);
