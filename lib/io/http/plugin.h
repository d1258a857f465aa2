/* The plug-in libcollate-http.so: ranges of the files in a folder at an s3://, https:// or http://
 * address. It signs, follows redirects and retries, all on one thread of its own.
 *
 *   address  from a folder and a name to a URL     transfer  one try, and what its outcome means
 *   aws      the AWS variables and profile files   engine    the thread, its queue and the retries
 */
#pragma once

#include "base/error.h"

enum { HTTP_INTERFACE = 1 };

typedef struct http_folder http_folder;
typedef struct http_request http_request;

typedef struct {
    const char *data;   /* the request's */
    int64_t bytes;      /* fewer than were asked for only if the file ends before */
    int64_t file_bytes; /* -1 if the server does not say */
} http_reply;

/* Any thread may call these, and a folder keeps working after fork. Messages leave the URL to the
 * caller. */
typedef struct {
    int interface;
    /* Sends nothing yet. */
    collate_status (*open)(const char *url, double retry_seconds, http_folder **folder,
                           collate_error *error);
    /* After all of its requests were released. */
    void (*close)(http_folder *folder);
    /* Requests are sent in the order of these calls, some hundreds at a time. */
    collate_status (*start)(http_folder *folder, const char *name, int64_t offset, int64_t bytes,
                            http_request **request, collate_error *error);
    /* Sends it now if it is still queued. Gives COLLATE_TIMEOUT after `seconds`, and
     * COLLATE_ERROR_NOT_FOUND only if the server says that there is no such file. */
    collate_status (*wait)(http_request *request, double seconds, http_reply *reply,
                           collate_error *error);
    /* Also cancels it, without waiting. */
    void (*release)(http_request *request);
} http_table;
