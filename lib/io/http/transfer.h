/* A range on its way: one try at a time, and what each try's outcome means. Only the engine's
 * thread calls these. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "io/http/address.h"
#include "io/http/plugin.h"

struct http_folder {
    atomic_long users; /* its opener, and each request that the engine still has */
    double retry_seconds;
    /* These are the engine's thread's: */
    address address;
    int signer;        /* counts the changes of its keys and its region */
    bool has_answered; /* with data */
};

typedef struct {
    http_folder *folder;
    char name[64];
    int64_t offset, bytes;
    char *data;
    int64_t received, file_bytes; /* a try goes on where the one before it ended */
    double last_heard;

    CURL *easy;                /* NULL between tries */
    struct try_state *current; /* likewise */
    char *redirect;            /* where the next try goes, unsigned; or NULL */
    int detours;               /* since the last pause */
    double asked_pause;        /* by Retry-After */
} transfer;

typedef enum {
    TRY_DONE,
    TRY_AGAIN_NOW,
    TRY_AGAIN_LATER, /* these three come with a message */
    TRY_UNREACHED,   /* the same, but a wrong address would look like this too */
    TRY_FAILED
} try_outcome;

/* Makes `easy`, for the caller to run. Call transfer_drop_try afterwards, even after a failure. */
collate_status transfer_begin_try(transfer *transfer, collate_error *error);
try_outcome transfer_judge_try(transfer *transfer, CURLcode code, collate_error *error);
void transfer_drop_try(transfer *transfer);
void transfer_free(transfer *transfer);
