/* The rendezvous over TCP. A rank connects to rank 0 and says hello. It gets one byte back, and if
 * that admits it, the verdict once every rank has come. */
#pragma once

#include <netdb.h>

#include "group/rendezvous.h"

#define TCP_MAGIC "collate2" /* change the digit with the messages */

enum { ADMITTED = 'Y', REFUSED = 'N' };

typedef struct {
    char magic[8], job[16];
    /* Rank 0 ends the rendezvous before any rank gives up, so that all learn who is missing. */
    int64_t milliseconds_left;
    rank_entry entry;
} tcp_hello;

/* The caller frees the list with freeaddrinfo. */
collate_status tcp_resolve(const master *master, struct addrinfo **addresses, collate_error *error);
/* A socket that never blocks, or -1. */
int tcp_socket(const struct addrinfo *address);
/* For poll: short enough to notice that the call was cancelled. */
int tcp_wait_milliseconds(const deadline *deadline);
bool tcp_is_cancelled(const rendezvous *call);

/* Rank 0's side. */
collate_status tcp_host(rendezvous *call, collate_error *error);
